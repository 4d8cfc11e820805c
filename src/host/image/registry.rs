//! Pulls from an OCI registry, anonymously. A digest vouches for all that comes back.

use std::io::Read;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use regex_lite::Regex;
use ureq::Agent;

use crate::host::net::http_client;
use crate::host::sandbox::hosts::HostPattern;

const MANIFESTS: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";

/// A client for one repository of an OCI registry.
pub struct OciRegistryClient {
    agent: Agent,
    /// The URL up to and including the repository's name.
    url: String,
    token: Option<String>,
}

impl OciRegistryClient {
    pub fn of(name: &str) -> OciRegistryClient {
        let config = http_client::client().timeout_recv_body(Some(Duration::from_secs(3600)));
        OciRegistryClient {
            agent: config.build().into(),
            url: url_of(name),
            token: None,
        }
    }

    /// `kind` is `manifests` or `blobs`.
    pub fn get(&mut self, kind: &str, digest: &str) -> Result<impl Read + use<>> {
        let url = format!("{}/{kind}/{digest}", self.url);
        let mut response = self.ask(&url)?;
        if response.status() == 401
            && let Some(challenge) = response.headers().get("www-authenticate")
        {
            self.token = self.anonymous_token(challenge.to_str()?);
            response = self.ask(&url)?;
        }
        ensure!(
            response.status() == 200,
            "{url} answered {}. For a private image, copy it to an OCI layout, and name that folder",
            response.status()
        );
        Ok(response.into_body().into_reader())
    }

    fn ask(&self, url: &str) -> Result<http::Response<ureq::Body>> {
        let mut request = self.agent.get(url).header("accept", MANIFESTS);
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        request.call().with_context(|| format!("cannot reach {url}"))
    }

    fn anonymous_token(&self, challenge: &str) -> Option<String> {
        let parameter = |name: &str| {
            let pattern = Regex::new(&format!(r#"{name}="([^"]*)""#)).ok()?;
            Some(pattern.captures(challenge)?[1].to_owned())
        };
        let query = ["service", "scope"]
            .into_iter()
            .filter_map(|name| Some((name, parameter(name)?)));
        let mut response = self.agent.get(parameter("realm")?).query_pairs(query).call().ok()?;
        let body = response.body_mut().read_to_vec().ok()?;
        let answer: serde_json::Value = serde_json::from_slice(&body).ok()?;
        answer["token"]
            .as_str()
            .or(answer["access_token"].as_str())
            .map(str::to_owned)
    }
}

/// Reads a name as Docker does: with no host it is on Docker Hub, and a tag beside a digest means nothing.
fn url_of(name: &str) -> String {
    let hosted = name
        .split_once('/')
        .filter(|(host, _)| host.contains(['.', ':']) || *host == "localhost");
    let (host, path) = hosted.unwrap_or(("docker.io", name));
    let path = path.split(':').next().unwrap_or(path);
    match host {
        "docker.io" if path.contains('/') => format!("https://registry-1.docker.io/v2/{path}"),
        "docker.io" => format!("https://registry-1.docker.io/v2/library/{path}"),
        _ if HostPattern::parse(host).is_some_and(|host| host.is_loopback()) => format!("http://{host}/v2/{path}"),
        _ => format!("https://{host}/v2/{path}"),
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Read, Write};
    use std::net::TcpListener;

    #[test]
    fn a_challenge_is_answered_with_an_anonymous_token() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = listener.local_addr().unwrap();
        let challenge = format!("401 No\r\nwww-authenticate: Bearer realm=\"http://{host}/token\",scope=\"a:pull\"");
        let server = std::thread::spawn(move || {
            [
                (challenge.as_str(), ""),
                ("200 OK", r#"{"token": "t0"}"#),
                ("200 OK", "blob"),
            ]
            .map(|(head, body)| {
                let (mut stream, _) = listener.accept().unwrap();
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let request: String = lines.take_while(|line| !line.is_empty()).collect();
                write!(stream, "HTTP/1.1 {head}\r\nconnection: close\r\n\r\n{body}").unwrap();
                request
            })
        });
        let mut body = String::new();
        super::OciRegistryClient::of(&format!("{host}/a"))
            .get("blobs", "d")
            .unwrap()
            .read_to_string(&mut body)
            .unwrap();
        let [_, for_a_token, again] = server.join().unwrap();
        assert!(
            for_a_token.starts_with("GET /token?scope=a%3Apull") && again.contains("Bearer t0"),
            "{for_a_token}"
        );
        assert_eq!(body, "blob");
    }

    #[test]
    fn a_name_is_read_as_docker_reads_it() {
        for (name, url) in [
            ("python:3.13", "https://registry-1.docker.io/v2/library/python"),
            ("team/tool", "https://registry-1.docker.io/v2/team/tool"),
            ("registry.example:8443/a/b:v1", "https://registry.example:8443/v2/a/b"),
            ("localhost:5000/a", "http://localhost:5000/v2/a"),
        ] {
            assert_eq!(super::url_of(name), url);
        }
    }
}
