//! Fetches one URL. Each hop is held to the allow-list, to public addresses, to its host's pace and to the byte budget.

use std::io::Read;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use http::HeaderMap;
use ureq::unversioned::transport::DefaultConnector;
use url::Url;

use super::endpoints::catalogue_at;
use super::public_only::PublicAddressResolver;
use super::rate_limit::HostRequestPermit;
use crate::host::net::http_client;
use crate::host::sandbox::hosts::HostPattern;
use crate::host::secrets::redaction::{self, line};
use crate::jobs::investigate::rules::policy::InvestigationBudgetKind;
use crate::jobs::investigate::rules::tools::LiteratureCatalogue;
use crate::jobs::investigate::work::service::InvestigationConfig;
use crate::jobs::investigate::work::tool_step::ToolCallInProgress;

const MAX_REDIRECTS: usize = 8;
const MAX_DOCUMENT: u64 = 40 << 20;
const MAX_RETRIES: u32 = 2;
/// A service that asks for a longer wait has said no for now.
const MAX_WAIT: Duration = Duration::from_secs(30);

/// A server's answer, whatever its status.
pub struct FetchedPage {
    /// The address that answered, without any key.
    pub url: Url,
    pub status: u16,
    pub bytes: Vec<u8>,
}

/// The headers of an answer that the fetcher acts on.
struct FetchedHeaders {
    location: Option<String>,
    retry_after: Option<Duration>,
    content_length: Option<u64>,
    /// The milliseconds between requests that the server's rate limit asks for.
    advertised_gap: Option<u64>,
}

impl FetchedHeaders {
    fn read(headers: &HeaderMap) -> FetchedHeaders {
        let text = |name: &str| headers.get(name)?.to_str().ok();
        let number = |name: &str| text(name)?.trim().trim_end_matches('s').parse::<u64>().ok();
        let advertised_gap = match (number("x-rate-limit-interval"), number("x-rate-limit-limit")) {
            (Some(seconds), Some(requests)) => seconds.saturating_mul(1000).checked_div(requests),
            _ => None,
        };
        FetchedHeaders {
            location: text("location").map(str::to_owned),
            retry_after: number("retry-after").map(Duration::from_secs),
            content_length: number("content-length"),
            advertised_gap,
        }
    }
}

impl FetchedPage {
    pub fn ensure_succeeded(&self) -> Result<()> {
        if self.status != 200 {
            let start = line(&String::from_utf8_lossy(&self.bytes), 200);
            bail!("{} answered {}: {start}", self.url, self.status);
        }
        Ok(())
    }
}

/// Follows redirects, and retries a busy server. An answer of 400 or more is returned too, since a service explains
/// itself in it.
pub fn get(step: &mut ToolCallInProgress, address: &str) -> Result<FetchedPage> {
    let mut url = Url::parse(address).with_context(|| format!("{address:?} is not a URL"))?;
    let mut redirects = 0;
    let mut retries = 0;
    loop {
        let (page, headers) = request(step, without_key(url))?;
        url = page.url.clone();
        if matches!(page.status, 301..=303 | 307 | 308)
            && let Some(location) = &headers.location
        {
            redirects += 1;
            ensure!(
                redirects <= MAX_REDIRECTS,
                "{address} redirects more than {MAX_REDIRECTS} times"
            );
            url = url
                .join(location)
                .with_context(|| format!("{url} redirects to what is not a URL"))?;
            continue;
        }
        // OpenAlex says 403 when it is asked too fast, and 429 when the day's allowance is spent.
        let is_openalex = catalogue_at(&step.job_context.service.config, &url) == Some(LiteratureCatalogue::Openalex);
        let too_fast = if is_openalex { 403 } else { 429 };
        let is_busy = page.status >= 500 || page.status == too_fast;
        let wait = headers.retry_after.unwrap_or(Duration::from_secs(1 << retries));
        if !is_busy || retries >= MAX_RETRIES || wait > MAX_WAIT {
            return Ok(page);
        }
        retries += 1;
        step.cancel_token.sleep(wait);
    }
}

fn without_key(mut url: Url) -> Url {
    let kept: Vec<_> = url
        .query_pairs()
        .into_owned()
        .filter(|(name, _)| name != "api_key")
        .collect();
    if kept.len() < url.query_pairs().count() {
        url.query_pairs_mut().clear().extend_pairs(kept);
    }
    url
}

/// Sends one request, and charges what it reads to the step.
fn request(step: &mut ToolCallInProgress, url: Url) -> Result<(FetchedPage, FetchedHeaders)> {
    ensure_allowed(step, &url)?;
    let left = download_bytes_left(step)?;
    let catalogue = catalogue_at(&step.job_context.service.config, &url);
    let key = api_key(catalogue);
    let mut url_with_key = url.clone();
    if let Some(key) = &key {
        url_with_key.query_pairs_mut().append_pair("api_key", key);
    }
    let client = client_for(step, &url);

    let pace = HostRequestPermit::wait(&url, catalogue, step.cancel_token)?;
    let sent = client.get(url_with_key.as_str()).call();
    let mut response =
        sent.map_err(|error| anyhow!("cannot reach {url}: {}", redaction::redact(&error.to_string())))?;
    let headers = FetchedHeaders::read(response.headers());
    let limit = left.min(MAX_DOCUMENT);
    let is_said_to_be_too_large = headers.content_length.is_some_and(|length| length > limit);
    let mut bytes = Vec::new();
    let read = if is_said_to_be_too_large {
        Ok(0)
    } else {
        response.body_mut().as_reader().take(limit).read_to_end(&mut bytes)
    };
    // What was read is charged even if the rest broke off.
    step.receipt.used.download_bytes += bytes.len() as u64;
    step.meter.note(step.receipt.used)?;
    pace.start_gap(headers.advertised_gap)?;
    read.with_context(|| format!("{url} broke off"))?;

    let was_cut_short = headers.content_length.is_none() && bytes.len() as u64 == limit;
    if is_said_to_be_too_large || was_cut_short {
        if limit == left {
            bail!("{url} is larger than what is left of max_download_bytes, {left}");
        }
        bail!("{url} is larger than 40 MiB");
    }
    // A service may repeat the request in its answer.
    if let Some(key) = key {
        bytes = String::from_utf8_lossy(&bytes).replace(&key, "[key]").into();
    }
    Ok((
        FetchedPage {
            url,
            status: response.status().as_u16(),
            bytes,
        },
        headers,
    ))
}

fn ensure_allowed(step: &ToolCallInProgress, url: &Url) -> Result<()> {
    let is_plain = matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none();
    ensure!(is_plain, "only http and https, with no user name, can be fetched");
    let host = url.host_str().unwrap_or_default();
    ensure!(
        step.job.policy.allows_host(host) && step.policy.allows_host(host),
        "{host} is not among the policy's allowed_domains"
    );
    Ok(())
}

/// Fails if none are left.
fn download_bytes_left(step: &ToolCallInProgress) -> Result<u64> {
    let budgets = &step.job.policy.budgets;
    let mut used = step.job.usage;
    used.add(step.receipt.used);
    if let Some(spent) = budgets.spent(InvestigationBudgetKind::DownloadBytes, &used) {
        bail!("the budget {spent}");
    }
    Ok(budgets.max_download_bytes.saturating_sub(used.download_bytes))
}

fn api_key(catalogue: Option<LiteratureCatalogue>) -> Option<String> {
    if catalogue != Some(LiteratureCatalogue::Openalex) {
        return None;
    }
    std::env::var("OPENALEX_API_KEY").ok().filter(|key| !key.is_empty())
}

fn client_for(step: &ToolCallInProgress, url: &Url) -> ureq::Agent {
    let seconds_left = step
        .job
        .policy
        .budgets
        .max_seconds
        .saturating_sub(step.job.usage.milliseconds / 1000);
    let timeout = Duration::from_secs(seconds_left.clamp(1, 120));
    // No proxy is used, since the address that is checked would then be the proxy's.
    let settings = http_client::client()
        .proxy(None)
        .max_redirects(0)
        .timeout_global(Some(timeout))
        .build();
    if is_trusted(&step.job_context.service.config, url) {
        settings.into()
    } else {
        ureq::Agent::with_parts(settings, DefaultConnector::new(), PublicAddressResolver)
    }
}

/// Whether the configuration names this host, which may then have a private address.
fn is_trusted(config: &InvestigationConfig, url: &Url) -> bool {
    let Some(host) = HostPattern::parse(&url.origin().ascii_serialization()) else {
        return false;
    };
    let endpoints = [&config.arxiv_url, &config.crossref_url, &config.openalex_url]
        .into_iter()
        .flatten();
    let mut trusted = endpoints
        .chain(&config.trusted_hosts)
        .filter_map(|name| HostPattern::parse(name));
    trusted.any(|trusted| trusted.covers(&host))
}
