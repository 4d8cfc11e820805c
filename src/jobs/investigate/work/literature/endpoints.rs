//! Where each catalogue is, and which catalogue an address belongs to.

use url::Url;

use crate::jobs::investigate::rules::tools::LiteratureCatalogue;
use crate::jobs::investigate::work::service::InvestigationConfig;

/// The address that a catalogue is asked at, with no slash at its end.
pub fn endpoint(config: &InvestigationConfig, catalogue: LiteratureCatalogue) -> &str {
    let (named, usual) = match catalogue {
        LiteratureCatalogue::Arxiv => (&config.arxiv_url, "https://export.arxiv.org/api/query"),
        LiteratureCatalogue::Crossref => (&config.crossref_url, "https://api.crossref.org"),
        LiteratureCatalogue::Openalex => (&config.openalex_url, "https://api.openalex.org"),
    };
    named.as_deref().unwrap_or(usual).trim_end_matches('/')
}

/// The catalogue whose pace and key apply to `url`. All of arXiv's subdomains count as arXiv.
pub fn catalogue_at(config: &InvestigationConfig, url: &Url) -> Option<LiteratureCatalogue> {
    for catalogue in [
        LiteratureCatalogue::Arxiv,
        LiteratureCatalogue::Crossref,
        LiteratureCatalogue::Openalex,
    ] {
        if Url::parse(endpoint(config, catalogue)).is_ok_and(|own| own.origin() == url.origin()) {
            return Some(catalogue);
        }
    }
    let host = url.host_str()?;
    (host == "arxiv.org" || host.ends_with(".arxiv.org")).then_some(LiteratureCatalogue::Arxiv)
}
