//! Where each catalogue is, and which catalogue an address belongs to.

use url::Url;

use crate::jobs::investigate::rules::tools::Catalogue;
use crate::jobs::investigate::work::service::InvestigationConfig;

/// The address that a catalogue is asked at, with no slash at its end.
pub fn endpoint(config: &InvestigationConfig, catalogue: Catalogue) -> &str {
    let (named, usual) = match catalogue {
        Catalogue::Arxiv => (&config.arxiv_url, "https://export.arxiv.org/api/query"),
        Catalogue::Crossref => (&config.crossref_url, "https://api.crossref.org"),
        Catalogue::Openalex => (&config.openalex_url, "https://api.openalex.org"),
    };
    named.as_deref().unwrap_or(usual).trim_end_matches('/')
}

/// The catalogue whose pace and key apply to `url`. All of arXiv's subdomains count as arXiv.
pub fn catalogue_at(config: &InvestigationConfig, url: &Url) -> Option<Catalogue> {
    for catalogue in [Catalogue::Arxiv, Catalogue::Crossref, Catalogue::Openalex] {
        if Url::parse(endpoint(config, catalogue)).is_ok_and(|own| own.origin() == url.origin()) {
            return Some(catalogue);
        }
    }
    let host = url.host_str()?;
    (host == "arxiv.org" || host.ends_with(".arxiv.org")).then_some(Catalogue::Arxiv)
}
