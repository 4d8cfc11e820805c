//! arXiv, Crossref and OpenAlex: how each is asked, how it pages, and how it says that something is wrong.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use url::Url;

use super::endpoints::endpoint;
use super::fetcher::{self, FetchedPage};
use crate::host::secrets::redaction::line;
use crate::jobs::investigate::rules::job::Publication;
use crate::jobs::investigate::rules::tools::LiteratureCatalogue;
use crate::jobs::investigate::work::tool_step::ToolCallInProgress;

const PAGE: usize = 10;
/// Past 10,000 results, Crossref and OpenAlex page only by cursor.
const MAX_PAGE: usize = 1000;

/// What a catalogue knows of one publication.
#[derive(Default)]
pub struct CatalogueEntry {
    pub work: Publication,
    pub summary: String,
    /// Where its full text may be, the best first.
    pub texts: Vec<String>,
    /// What it cites, each as a target that can be fetched and a text.
    pub references: Vec<(String, String)>,
}

/// The number of results in all, and those on this page.
pub fn search(
    step: &mut ToolCallInProgress,
    catalogue: LiteratureCatalogue,
    query: &str,
    page: usize,
) -> Result<(u64, Vec<CatalogueEntry>)> {
    ensure!(
        (1..=MAX_PAGE).contains(&page) && !query.trim().is_empty(),
        "give a query, and a page from 1 to {MAX_PAGE}"
    );
    let size = PAGE.to_string();
    let skipped = ((page - 1) * PAGE).to_string();
    let page = page.to_string();
    match catalogue {
        LiteratureCatalogue::Arxiv => {
            // Without a field, arXiv would take each word as an alternative.
            let every_word = query
                .split_whitespace()
                .map(|word| format!("all:{word}"))
                .collect::<Vec<_>>()
                .join(" AND ");
            let query = if query.contains(':') { query } else { &every_word };
            ask(
                step,
                catalogue,
                &[],
                &[("search_query", query), ("start", &skipped), ("max_results", &size)],
            )
        }
        LiteratureCatalogue::Crossref => ask(
            step,
            catalogue,
            &["works"],
            &[("query.bibliographic", query), ("offset", &skipped), ("rows", &size)],
        ),
        LiteratureCatalogue::Openalex => ask(
            step,
            catalogue,
            &["works"],
            &[("search", query), ("page", &page), ("per_page", &size)],
        ),
    }
}

/// Asks the catalogue that `target` belongs to. A plain URL has none, so its entry holds only that URL.
pub fn look_up(step: &mut ToolCallInProgress, target: &str) -> Result<CatalogueEntry> {
    let doi = target.strip_prefix("doi:").or(target.strip_prefix("https://doi.org/"));
    let (_, mut entries) = if let Some(id) = target.strip_prefix("arxiv:") {
        ask(step, LiteratureCatalogue::Arxiv, &[], &[("id_list", id)])?
    } else if let Some(doi) = doi {
        ask(step, LiteratureCatalogue::Crossref, &["works", doi], &[])?
    } else {
        (
            1,
            vec![CatalogueEntry {
                texts: vec![target.to_owned()],
                ..CatalogueEntry::default()
            }],
        )
    };
    let mut entry = entries
        .pop()
        .with_context(|| format!("its catalogue does not have {target}"))?;
    entry.work.target = target.to_owned();
    Ok(entry)
}

/// Sends one request. The answer is kept as an artifact, as the record of what the service said.
fn ask(
    step: &mut ToolCallInProgress,
    catalogue: LiteratureCatalogue,
    path: &[&str],
    query: &[(&str, &str)],
) -> Result<(u64, Vec<CatalogueEntry>)> {
    let config = &step.job_context.service.config;
    let mut url = Url::parse(endpoint(config, catalogue)).context("the service's URL")?;
    if !path.is_empty() {
        url.path_segments_mut()
            .ok()
            .context("the service's URL has no path")?
            .pop_if_empty()
            .extend(path);
    }
    for (name, value) in query {
        url.query_pairs_mut().append_pair(name, value);
    }
    if catalogue == LiteratureCatalogue::Crossref
        && let Some(address) = &config.contact_email
    {
        url.query_pairs_mut().append_pair("mailto", address);
    }
    let page = fetcher::get(step, url.as_str())?;
    step.keep(format!("catalogues/{}", step.job.usage.steps + 1), page.bytes.clone())?;
    if catalogue == LiteratureCatalogue::Arxiv {
        read_atom(&page)
    } else {
        read_json(&page, catalogue)
    }
}

fn read_atom(page: &FetchedPage) -> Result<(u64, Vec<CatalogueEntry>)> {
    let text = String::from_utf8_lossy(&page.bytes);
    let feed = roxmltree::Document::parse(&text)
        .ok()
        .filter(|feed| feed.root_element().has_tag_name("feed"));
    // An error that the feed itself gives says more than the status does, so it comes first.
    let found = feed.map(|feed| of_arxiv(feed.root_element())).transpose()?;
    page.ensure_succeeded()?;
    found.context("arXiv's answer is not Atom")
}

fn read_json(page: &FetchedPage, catalogue: LiteratureCatalogue) -> Result<(u64, Vec<CatalogueEntry>)> {
    if let Err(error) = page.ensure_succeeded() {
        if catalogue == LiteratureCatalogue::Openalex && matches!(page.status, 401 | 409 | 429) {
            return Err(error.context("OpenAlex wants a key with allowance left, in OPENALEX_API_KEY"));
        }
        return Err(error);
    }
    let text = String::from_utf8_lossy(&page.bytes);
    let answer: Value = serde_json::from_str(&text).context("the service's answer is not JSON")?;
    let (total, entries) = match (catalogue, &answer["message"]) {
        (LiteratureCatalogue::Openalex, _) => (
            &answer["meta"]["count"],
            items(&answer["results"]).map(of_openalex).collect(),
        ),
        (_, work) if work["DOI"].is_string() => return Ok((1, vec![of_crossref(work)])),
        (_, list) => (&list["total-results"], items(&list["items"]).map(of_crossref).collect()),
    };
    Ok((
        total.as_u64().context("the service's answer is not a list of works")?,
        entries,
    ))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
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
        let id = field(entry, "id").unwrap_or_default();
        let summary = field(entry, "summary").unwrap_or_default();
        ensure!(!id.contains("/api/errors"), "arXiv says: {summary}");
        let Some((_, versioned)) = id.split_once("/abs/") else {
            continue;
        };
        let said = format!("{} {summary}", field(entry, "comment").unwrap_or_default()).to_lowercase();
        let work = Publication {
            title: line(&field(entry, "title").unwrap_or_default(), 500),
            authors: entry
                .children()
                .filter_map(|author| field(author, "name"))
                .take(50)
                .collect(),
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
    let total = field(feed, "totalResults")
        .and_then(|count| count.parse().ok())
        .unwrap_or(0);
    Ok((total, entries))
}

/// The plain text of an abstract in JATS markup, in which an exponent must not run into its base. What is not well-
/// formed is kept as it came.
fn of_jats(markup: &str) -> String {
    let whole = format!(r#"<abstract xmlns:jats="jats" xmlns:mml="mml" xmlns:xlink="xlink">{markup}</abstract>"#);
    let Ok(document) = roxmltree::Document::parse(&whole) else {
        return markup.to_owned();
    };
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
        matches!(
            update["type"].as_str(),
            Some("retraction" | "withdrawal" | "removal" | "partial_retraction")
        )
    };
    let doi = text(&work["DOI"]);
    CatalogueEntry {
        summary: of_jats(work["abstract"].as_str().unwrap_or_default()),
        texts: crossref_texts(work),
        references: crossref_references(work),
        work: Publication {
            title: text(&work["title"][0]).unwrap_or("Untitled".to_owned()),
            authors: items(&work["author"]).map(name).take(50).collect(),
            year: work["issued"]["date-parts"][0][0].as_i64(),
            venue: text(&work["container-title"][0]),
            retracted: Some(items(&work["updated-by"]).any(retracts)),
            target: format!("doi:{}", doi.as_deref().unwrap_or_default()),
            doi,
            arxiv: None,
        },
    }
}

/// Up to two links to the full text, with PDFs first, and then the work's own page.
fn crossref_texts(work: &Value) -> Vec<String> {
    let mut links: Vec<_> = items(&work["link"]).collect();
    links.sort_by_key(|link| link["content-type"] != "application/pdf");
    let mut texts: Vec<_> = links.iter().filter_map(|link| text(&link["URL"])).take(2).collect();
    if let Some(own_page) = text(&work["resource"]["primary"]["URL"]) {
        texts.push(own_page);
    }
    texts
}

/// The work's supplements, and then what it cites.
fn crossref_references(work: &Value) -> Vec<(String, String)> {
    let mut references = Vec::new();
    for supplement in items(&work["relation"]["is-supplemented-by"]) {
        let Some(id) = text(&supplement["id"]) else { continue };
        let target = if supplement["id-type"] == "doi" {
            format!("doi:{id}")
        } else {
            id
        };
        references.push((target, "Supplement".to_owned()));
    }
    for cited in items(&work["reference"]) {
        let target = text(&cited["DOI"]).map(|doi| format!("doi:{doi}")).unwrap_or_default();
        let words = text(&cited["unstructured"])
            .or(text(&cited["article-title"]))
            .unwrap_or_default();
        references.push((target, words));
    }
    references
}

/// OpenAlex gives an abstract only as a map from each word to its positions.
fn openalex_abstract(work: &Value) -> String {
    let mut words = Vec::new();
    for (word, positions) in work["abstract_inverted_index"].as_object().into_iter().flatten() {
        for position in items(positions) {
            words.push((position.as_u64(), word.as_str()));
        }
    }
    words.sort();
    words.into_iter().map(|(_, word)| word).collect::<Vec<_>>().join(" ")
}

fn of_openalex(work: &Value) -> CatalogueEntry {
    let doi = text(&work["doi"]).map(|url| url.trim_start_matches("https://doi.org/").to_owned());
    let summary = openalex_abstract(work);
    let open_access_url =
        text(&work["best_oa_location"]["pdf_url"]).or(text(&work["primary_location"]["landing_page_url"]));
    let work = Publication {
        title: text(&work["display_name"]).unwrap_or_default(),
        authors: items(&work["authorships"])
            .filter_map(|authorship| text(&authorship["author"]["display_name"]))
            .take(50)
            .collect(),
        year: work["publication_year"].as_i64(),
        venue: text(&work["primary_location"]["source"]["display_name"]),
        retracted: work["is_retracted"].as_bool(),
        target: doi
            .as_ref()
            .map(|doi| format!("doi:{doi}"))
            .or(open_access_url)
            .unwrap_or_default(),
        doi,
        arxiv: None,
    };
    CatalogueEntry {
        work,
        summary,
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
