//! Fetches one URL. Each hop is held to the allow-list, to public addresses, to its host's pace and to the byte budget.

use std::io::Read;
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};
use url::Url;

use super::catalogues;
use crate::git::repository::state_folder;
use crate::host::fs::files;
use crate::host::fs::lock::Lock;
use crate::host::net::http_client;
use crate::host::sandbox::hosts::Host;
use crate::host::secrets::redaction::{self, line};
use crate::jobs::investigate::rules::policy::BudgetKind;
use crate::jobs::investigate::rules::tools::Catalogue;
use crate::jobs::investigate::work::context::ToolStep;
use crate::model::ids::digest;

const MAX_REDIRECTS: usize = 8;
const MAX_DOCUMENT: u64 = 40 << 20;
const MAX_RETRIES: u32 = 2;
/// A service that asks for a longer wait has said no for now.
const MAX_WAIT: Duration = Duration::from_secs(30);

pub struct FetchedPage {
    /// Without any key.
    pub url: Url,
    pub status: u16,
    pub bytes: Vec<u8>,
}

/// Checks the very addresses that are then connected to, so a name cannot change its answer in between.
#[derive(Debug)]
struct PublicOnly;

impl Resolver for PublicOnly {
    fn resolve(
        &self,
        uri: &http::Uri,
        config: &ureq::config::Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let found = DefaultResolver::default().resolve(uri, config, timeout)?;
        let refusal =
            || ureq::Error::Io(std::io::Error::other("its address is private, and is not among trusted-hosts"));
        if found.iter().all(|address| is_public(address.ip())) { Ok(found) } else { Err(refusal()) }
    }
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            let is_special =
                matches!(v4.octets(), [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]);
            !(is_special || v4.is_private() || v4.is_loopback() || v4.is_link_local())
        }
        // Global unicast, less the ranges that carry an IPv4 address within.
        IpAddr::V6(v6) => {
            matches!(v6.segments(), [0x2000..0x4000, ..]) && !matches!(v6.segments(), [0x2002, ..] | [0x2001, 0, ..])
        }
    }
}

impl FetchedPage {
    pub fn succeeded(self) -> Result<FetchedPage> {
        ensure!(
            self.status == 200,
            "{} answered {}: {}",
            self.url,
            self.status,
            line(&String::from_utf8_lossy(&self.bytes), 200)
        );
        Ok(self)
    }
}

/// An answer of 400 or more is delivered too, since a service explains itself in it.
pub fn get(step: &mut ToolStep, address: &str) -> Result<FetchedPage> {
    let (mut url, mut hops, mut retries) =
        (Url::parse(address).with_context(|| format!("{address:?} is not a URL"))?, 0, 0);
    loop {
        let (delivery, location, wait) = once(step, without_key(url))?;
        url = delivery.url.clone();
        let wait = wait.unwrap_or(Duration::from_secs(1 << retries));
        // OpenAlex says 403 when it is asked too fast, and 429 when the day's allowance is spent.
        let is_openalex = catalogues::service_at(step, &url) == Some(Catalogue::Openalex);
        match (delivery.status, location) {
            (301..=303 | 307 | 308, Some(location)) => {
                hops += 1;
                ensure!(hops <= MAX_REDIRECTS, "{address} redirects more than {MAX_REDIRECTS} times");
                url = url.join(&location).with_context(|| format!("{url} redirects to what is not a URL"))?;
            }
            (status, _)
                if (status >= 500 || status == if is_openalex { 403 } else { 429 })
                    && retries < MAX_RETRIES
                    && wait <= MAX_WAIT =>
            {
                retries += 1;
                step.cancel_token.sleep(wait);
            }
            _ => return Ok(delivery),
        }
    }
}

fn without_key(mut url: Url) -> Url {
    let kept: Vec<_> = url.query_pairs().into_owned().filter(|(name, _)| name != "api_key").collect();
    if kept.len() < url.query_pairs().count() {
        url.query_pairs_mut().clear().extend_pairs(kept);
    }
    url
}

/// Also gives where it redirects to, and how long it asks us to wait.
fn once(step: &mut ToolStep, url: Url) -> Result<(FetchedPage, Option<String>, Option<Duration>)> {
    let (host, service) = (url.host_str().unwrap_or_default(), catalogues::service_at(step, &url));
    let is_plain = matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none();
    ensure!(is_plain, "only http and https, with no user name, can be fetched");
    ensure!(
        step.job.policy.allows_host(host) && step.policy.allows_host(host),
        "{host} is not among the policy's allowed_domains"
    );
    let mut used = step.job.usage;
    used.add(step.receipt.used);
    if let Some(spent) = step.job.policy.budgets.spent(BudgetKind::DownloadBytes, &used) {
        bail!("the budget {spent}");
    }
    let left = step.job.policy.budgets.max_download_bytes.saturating_sub(used.download_bytes);

    let (config, mut asked) = (&step.job_context.service.config, url.clone());
    let key =
        std::env::var("OPENALEX_API_KEY").ok().filter(|key| !key.is_empty() && service == Some(Catalogue::Openalex));
    key.iter().for_each(|key| _ = asked.query_pairs_mut().append_pair("api_key", key));
    let endpoints = [&config.arxiv_url, &config.crossref_url, &config.openalex_url].into_iter().flatten();
    let mut trusted = endpoints.chain(&config.trusted_hosts).filter_map(|name| Host::parse(name));
    let is_trusted =
        Host::parse(&url.origin().ascii_serialization()).is_some_and(|own| trusted.any(|one| one.covers(&own)));
    // Through a proxy, the address that is checked would be the proxy's.
    let seconds = step.job.policy.budgets.max_seconds.saturating_sub(step.job.usage.milliseconds / 1000).clamp(1, 120);
    let settings =
        http_client::client().proxy(None).max_redirects(0).timeout_global(Some(Duration::from_secs(seconds))).build();
    let agent = if is_trusted {
        settings.into()
    } else {
        ureq::Agent::with_parts(settings, DefaultConnector::new(), PublicOnly)
    };

    let pace = Pace::wait(step, &url, service)?;
    let mut response = agent
        .get(asked.as_str())
        .call()
        .map_err(|error| anyhow!("cannot reach {url}: {}", redaction::redact(&error.to_string())))?;
    let header = |name| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
    let number = |name| header(name)?.trim().trim_end_matches('s').parse::<u64>().ok();
    let (location, wait, stated) =
        (header("location"), number("retry-after").map(Duration::from_secs), number("content-length"));
    let advertised = number("x-rate-limit-interval")
        .zip(number("x-rate-limit-limit"))
        .and_then(|(time, count)| time.saturating_mul(1000).checked_div(count));
    let (limit, mut bytes) = (left.min(MAX_DOCUMENT), Vec::new());
    let read =
        if stated > Some(limit) { Ok(0) } else { response.body_mut().as_reader().take(limit).read_to_end(&mut bytes) };
    step.receipt.used.download_bytes += bytes.len() as u64;
    step.meter.note(step.receipt.used)?;
    pace.rest(advertised)?;
    read.with_context(|| format!("{url} broke off"))?;
    if stated > Some(limit) || stated.is_none() && bytes.len() as u64 == limit {
        bail!(
            "{url} is larger than {}",
            if limit == left { format!("what is left of max_download_bytes, {left}") } else { "40 MiB".to_owned() }
        );
    }
    // A service may repeat the request in its answer.
    if let Some(key) = key {
        bytes = String::from_utf8_lossy(&bytes).replace(&key, "[key]").into();
    }
    Ok((FetchedPage { url, status: response.status().as_u16(), bytes }, location, wait))
}

/// One request to a host at a time, over all of a user's jobs. A file holds the milliseconds to leave after the last.
struct Pace {
    file: std::path::PathBuf,
    least: u64,
    _turn: Lock,
}

impl Pace {
    fn wait(step: &ToolStep, url: &Url, service: Option<Catalogue>) -> Result<Pace> {
        let (name, least) = match service {
            Some(Catalogue::Arxiv) => ("arxiv".to_owned(), 3000),
            Some(Catalogue::Crossref) => ("crossref".to_owned(), 1000),
            _ => (digest(&url.origin().ascii_serialization(), 16), 100),
        };
        let file = state_folder()?.join("pace").join(name);
        files::make_folder_for(&file)?;
        let pace = Pace { _turn: Lock::wait(&file.with_extension("lock"))?, file, least };
        let gap = std::fs::read_to_string(&pace.file)
            .ok()
            .and_then(|text| text.parse().ok())
            .map_or(Duration::ZERO, Duration::from_millis);
        let last = pace.file.metadata().and_then(|found| found.modified()).unwrap_or(SystemTime::UNIX_EPOCH);
        step.cancel_token.sleep(gap.saturating_sub(last.elapsed().unwrap_or_default()));
        step.cancel_token.ensure_not_cancelled()?;
        pace.rest(None).map(|()| pace)
    }

    /// A file's time is coarse, so a little is added.
    fn rest(&self, advertised: Option<u64>) -> Result<()> {
        files::replace(&self.file, (advertised.unwrap_or(0).clamp(self.least, 60_000) + 20).to_string())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_global_address_is_public() {
        let private = "127.0.0.1 10.1.2.3 172.16.0.1 192.168.0.1 169.254.0.9 100.64.0.1 0.0.0.0 ::1 fe80::1 fd00::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::";
        private.split(' ').for_each(|address| assert!(!super::is_public(address.parse().unwrap()), "{address}"));
        assert!(["203.0.114.1", "2a00::1"].iter().all(|address| super::is_public(address.parse().unwrap())));
    }
}
