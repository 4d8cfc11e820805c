//! arXiv, Crossref and OpenAlex: how each is asked, how it pages, and how it says that something is wrong.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use url::Url;

use super::fetcher;
use crate::host::secrets::redaction::line;
use crate::jobs::investigate::rules::job::Publication;
use crate::jobs::investigate::rules::tools::Catalogue;
use crate::jobs::investigate::work::context::ToolStep;

const PAGE: usize = 10;
/// Past 10,000 results, Crossref and OpenAlex page only by cursor.
const MAX_PAGE: usize = 1000;

#[derive(Default)]
pub struct CatalogueEntry {
    pub work: Publication,
    pub summary: String,
    /// Where its full text may be, the best first.
    pub texts: Vec<String>,
    /// Each as a target, and its text.
    pub references: Vec<(String, String)>,
}

fn endpoint<'a>(step: &ToolStep<'a>, service: Catalogue) -> &'a str {
    let config = &step.job_context.service.config;
    let (named, usual) = match service {
        Catalogue::Arxiv => (&config.arxiv_url, "https://export.arxiv.org/api/query"),
        Catalogue::Crossref => (&config.crossref_url, "https://api.crossref.org"),
        Catalogue::Openalex => (&config.openalex_url, "https://api.openalex.org"),
    };
    named.as_deref().unwrap_or(usual).trim_end_matches('/')
}

pub fn service_at(step: &ToolStep, url: &Url) -> Option<Catalogue> {
    let is_at =
        |service: &Catalogue| Url::parse(endpoint(step, *service)).is_ok_and(|own| own.origin() == url.origin());
    let is_arxivs = url.host_str().is_some_and(|host| format!(".{host}").ends_with(".arxiv.org"));
    [Catalogue::Arxiv, Catalogue::Crossref, Catalogue::Openalex]
        .into_iter()
        .find(is_at)
        .or(is_arxivs.then_some(Catalogue::Arxiv))
}

/// The number of results in all, and those on this page.
pub fn search(step: &mut ToolStep, service: Catalogue, query: &str, page: usize) -> Result<(u64, Vec<CatalogueEntry>)> {
    ensure!(
        (1..=MAX_PAGE).contains(&page) && !query.trim().is_empty(),
        "give a query, and a page from 1 to {MAX_PAGE}"
    );
    let [size, skipped, page] = [PAGE, (page - 1) * PAGE, page].map(|number| number.to_string());
    match service {
        Catalogue::Arxiv => {
            // Without a field, arXiv would take each word as an alternative.
            let every_word =
                query.split_whitespace().map(|word| format!("all:{word}")).collect::<Vec<_>>().join(" AND ");
            let query = if query.contains(':') { query } else { &every_word };
            ask(step, service, &[], &[("search_query", query), ("start", &skipped), ("max_results", &size)])
        }
        Catalogue::Crossref => {
            ask(step, service, &["works"], &[("query.bibliographic", query), ("offset", &skipped), ("rows", &size)])
        }
        Catalogue::Openalex => {
            ask(step, service, &["works"], &[("search", query), ("page", &page), ("per_page", &size)])
        }
    }
}

/// A plain URL has no catalogue to say what it is.
pub fn look_up(step: &mut ToolStep, target: &str) -> Result<CatalogueEntry> {
    let doi = target.strip_prefix("doi:").or(target.strip_prefix("https://doi.org/"));
    let (_, mut entries) = match (target.strip_prefix("arxiv:"), doi) {
        (Some(id), _) => ask(step, Catalogue::Arxiv, &[], &[("id_list", id)])?,
        (_, Some(doi)) => ask(step, Catalogue::Crossref, &["works", doi], &[])?,
        _ => (1, vec![CatalogueEntry { texts: vec![target.to_owned()], ..CatalogueEntry::default() }]),
    };
    let mut entry = entries.pop().with_context(|| format!("its catalogue does not have {target}"))?;
    entry.work.target = target.to_owned();
    Ok(entry)
}

/// The answer is kept, as the record of what the service said.
fn ask(
    step: &mut ToolStep,
    service: Catalogue,
    path: &[&str],
    query: &[(&str, &str)],
) -> Result<(u64, Vec<CatalogueEntry>)> {
    let mut url = Url::parse(endpoint(step, service)).context("the service's URL")?;
    if !path.is_empty() {
        url.path_segments_mut().ok().context("the service's URL has no path")?.pop_if_empty().extend(path);
    }
    let contact = step.job_context.service.config.contact_email.as_deref().filter(|_| service == Catalogue::Crossref);
    for (name, value) in query.iter().copied().chain(contact.map(|address| ("mailto", address))) {
        url.query_pairs_mut().append_pair(name, value);
    }
    let delivery = fetcher::get(step, url.as_str())?;
    step.keep(format!("catalogues/{}", step.job.usage.steps + 1), delivery.bytes.clone())?;
    let text = String::from_utf8_lossy(&delivery.bytes).into_owned();
    if service == Catalogue::Arxiv {
        return match roxmltree::Document::parse(&text) {
            Ok(feed) if feed.root_element().has_tag_name("feed") => {
                of_arxiv(feed.root_element()).and_then(|found| delivery.succeeded().map(|_| found))
            }
            _ => delivery.succeeded().and_then(|_| bail!("arXiv's answer is not Atom")),
        };
    }
    let lacks_a_key = service == Catalogue::Openalex && matches!(delivery.status, 401 | 409 | 429);
    delivery.succeeded().map_err(|error| {
        if lacks_a_key { error.context("OpenAlex wants a key with allowance left, in OPENALEX_API_KEY") } else { error }
    })?;
    let answer: Value = serde_json::from_str(&text).context("the service's answer is not JSON")?;
    let (total, entries) = match (service, &answer["message"]) {
        (Catalogue::Openalex, _) => (&answer["meta"]["count"], each(&answer["results"]).map(of_openalex).collect()),
        (_, work) if work["DOI"].is_string() => return Ok((1, vec![of_crossref(work)])),
        (_, list) => (&list["total-results"], each(&list["items"]).map(of_crossref).collect()),
    };
    Ok((total.as_u64().context("the service's answer is not a list of works")?, entries))
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(|text| line(text, 500))
}

fn of_arxiv(feed: roxmltree::Node) -> Result<(u64, Vec<CatalogueEntry>)> {
    let field = |node: roxmltree::Node, name: &str| {
        let child = node.children().find(|child| child.tag_name().name() == name)?;
        Some(child.text()?.split_whitespace().collect::<Vec<_>>().join(" "))
    };
    let mut entries = Vec::new();
    for entry in feed.children().filter(|child| child.tag_name().name() == "entry") {
        let (id, summary) = (field(entry, "id").unwrap_or_default(), field(entry, "summary").unwrap_or_default());
        ensure!(!id.contains("/api/errors"), "arXiv says: {summary}");
        let Some((_, versioned)) = id.split_once("/abs/") else { continue };
        let said = format!("{} {summary}", field(entry, "comment").unwrap_or_default()).to_lowercase();
        let work = Publication {
            title: line(&field(entry, "title").unwrap_or_default(), 500),
            authors: entry.children().filter_map(|author| field(author, "name")).take(50).collect(),
            year: field(entry, "published").and_then(|date| date.get(..4)?.parse().ok()),
            venue: field(entry, "journal_ref"),
            doi: field(entry, "doi"),
            arxiv: Some(versioned.to_owned()),
            // The API has no field for it, so only an author's own words tell.
            retracted: said.contains("been withdrawn").then_some(true),
            target: format!("arxiv:{versioned}"),
        };
        let pdfs = entry
            .children()
            .filter(|link| link.attribute("title") == Some("pdf"))
            .filter_map(|link| link.attribute("href"));
        entries.push(CatalogueEntry {
            work,
            summary,
            texts: pdfs.map(str::to_owned).collect(),
            references: Vec::new(),
        });
    }
    Ok((field(feed, "totalResults").and_then(|count| count.parse().ok()).unwrap_or(0), entries))
}

/// An exponent must not run into its base. What is not well-formed is kept as it came.
fn of_jats(markup: &str) -> String {
    let whole = format!(r#"<abstract xmlns:jats="jats" xmlns:mml="mml" xmlns:xlink="xlink">{markup}</abstract>"#);
    let Ok(document) = roxmltree::Document::parse(&whole) else { return markup.to_owned() };
    let pieces = document.descendants().map(|node| match node.tag_name().name() {
        "" if node.is_text() => node.text().unwrap_or_default(),
        "sup" => "^",
        "sub" => "_",
        "p" | "title" | "mn" => " ",
        _ => "",
    });
    pieces.collect::<String>().trim().to_owned()
}

fn of_crossref(work: &Value) -> CatalogueEntry {
    let name = |author: &Value| {
        [&author["given"], &author["family"], &author["name"]]
            .into_iter()
            .filter_map(text)
            .collect::<Vec<_>>()
            .join(" ")
    };
    let retracts = |update: &Value| {
        matches!(update["type"].as_str(), Some("retraction" | "withdrawal" | "removal" | "partial_retraction"))
    };
    let (doi, mut links) = (text(&work["DOI"]), each(&work["link"]).collect::<Vec<_>>());
    links.sort_by_key(|link| link["content-type"] != "application/pdf");
    let cited = |one: &Value| {
        let words = text(&one["unstructured"]).or(text(&one["article-title"])).unwrap_or_default();
        (text(&one["DOI"]).map_or(String::new(), |doi| format!("doi:{doi}")), words)
    };
    let supplement = |one: &Value| {
        Some((
            format!("{}{}", if one["id-type"] == "doi" { "doi:" } else { "" }, text(&one["id"])?),
            "Supplement".to_owned(),
        ))
    };
    CatalogueEntry {
        summary: of_jats(work["abstract"].as_str().unwrap_or_default()),
        texts: links
            .iter()
            .filter_map(|link| text(&link["URL"]))
            .take(2)
            .chain(text(&work["resource"]["primary"]["URL"]))
            .collect(),
        references: each(&work["relation"]["is-supplemented-by"])
            .filter_map(supplement)
            .chain(each(&work["reference"]).map(cited))
            .collect(),
        work: Publication {
            title: text(&work["title"][0]).unwrap_or("Untitled".to_owned()),
            authors: each(&work["author"]).map(name).take(50).collect(),
            year: work["issued"]["date-parts"][0][0].as_i64(),
            venue: text(&work["container-title"][0]),
            retracted: Some(each(&work["updated-by"]).any(retracts)),
            target: format!("doi:{}", doi.as_deref().unwrap_or_default()),
            doi,
            arxiv: None,
        },
    }
}

fn of_openalex(work: &Value) -> CatalogueEntry {
    let doi = text(&work["doi"]).map(|url| url.trim_start_matches("https://doi.org/").to_owned());
    let index = work["abstract_inverted_index"].as_object().into_iter().flatten();
    let mut words: Vec<_> =
        index.flat_map(|(word, places)| each(places).map(move |at| (at.as_u64(), word.as_str()))).collect();
    words.sort();
    let open = text(&work["best_oa_location"]["pdf_url"]).or(text(&work["primary_location"]["landing_page_url"]));
    let work = Publication {
        title: text(&work["display_name"]).unwrap_or_default(),
        authors: each(&work["authorships"]).filter_map(|one| text(&one["author"]["display_name"])).take(50).collect(),
        year: work["publication_year"].as_i64(),
        venue: text(&work["primary_location"]["source"]["display_name"]),
        retracted: work["is_retracted"].as_bool(),
        target: doi.as_ref().map(|doi| format!("doi:{doi}")).or(open).unwrap_or_default(),
        doi,
        arxiv: None,
    };
    CatalogueEntry {
        work,
        summary: words.into_iter().map(|(_, word)| word).collect::<Vec<_>>().join(" "),
        ..CatalogueEntry::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed_answers() {
        let feed = "<feed><totalResults>1</totalResults><entry><id>http://a/abs/1v1</id><title>A</title>\
                    <published>2020-01</published><author><name>B</name></author><link title=\"pdf\" href=\"c\"/></entry></feed>";
        let work = r#"{"DOI": "10.1/a", "title": ["A"], "abstract": "<jats:p>x<jats:sup>2</jats:sup></jats:p>",
            "issued": {"date-parts": [[2020]]}, "reference": [{"DOI": "10.1/b"}], "abstract_inverted_index": {"a": [0, 2]}}"#;
        crate::fuzz::text(&[feed, work], |text| {
            let read = |work: Value| of_crossref(&work).work.doi.is_some() & !of_openalex(&work).summary.is_empty();
            serde_json::from_str(text).is_ok_and(read)
                || roxmltree::Document::parse(text).is_ok_and(|feed| of_arxiv(feed.root_element()).is_ok())
        });
    }
}
