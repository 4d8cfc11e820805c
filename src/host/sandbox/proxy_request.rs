//! Parses the head of a request that a launch sends to the proxy.

use std::io::{BufRead, Read};

use super::broker::IncomingRequest;

const MAX_HEAD: u64 = 64 << 10;

/// A request's head, with what a server is to be sent of it.
pub(super) struct ProxyRequest {
    pub method: String,
    pub target: http::Uri,
    pub headers: String,
    /// The body's length, or `None` for a body that is sent in chunks.
    pub length: Option<u64>,
}

impl ProxyRequest {
    /// Whether it asks for a tunnel.
    pub fn is_connect(&self) -> bool {
        self.method == "CONNECT"
    }

    pub fn for_broker(self) -> Option<IncomingRequest> {
        let method = self.method.parse().ok()?;
        let mut headers = http::HeaderMap::new();
        for (name, value) in self.headers.lines().filter_map(|line| line.split_once(": ")) {
            headers.append(name.parse::<http::HeaderName>().ok()?, value.parse().ok()?);
        }
        Some(IncomingRequest {
            method,
            target: self.target,
            headers,
            length: self.length,
        })
    }
}

/// Reads the lines up to the first empty one, and no further than [`MAX_HEAD`].
pub(super) fn read_head(reader: &mut impl BufRead) -> String {
    let lines = reader
        .take(MAX_HEAD)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty());
    lines.map(|line| line + "\r\n").collect::<String>() + "\r\n"
}

/// Returns `None` for a head that is malformed or too long.
pub(super) fn read_request(reader: &mut impl BufRead) -> Option<ProxyRequest> {
    let head = read_head(reader);
    if head.len() as u64 >= MAX_HEAD {
        return None;
    }
    let mut header_slots = [httparse::EMPTY_HEADER; 128];
    let mut parsed = httparse::Request::new(&mut header_slots);
    parsed.parse(head.as_bytes()).ok()?;
    let mut headers = String::new();
    let mut length = Some(0);
    for header in parsed.headers.iter() {
        let name = header.name.to_lowercase();
        let value = str::from_utf8(header.value).ok()?;
        match name.as_str() {
            "connection" | "proxy-connection" | "proxy-authorization" => continue,
            "content-length" if length == Some(0) && !headers.contains("content-length:") => {
                length = value.parse().ok()
            }
            "content-length" | "transfer-encoding" => length = None,
            _ => {}
        }
        headers += &format!("{name}: {value}\r\n");
    }
    Some(ProxyRequest {
        method: parsed.method?.to_owned(),
        target: parsed.path?.parse().ok()?,
        headers,
        length,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::sandbox::hosts::HostPattern;

    #[test]
    fn a_head_that_is_too_long_is_refused_and_not_cut() {
        let head = |size| format!("GET http://a/ HTTP/1.1\r\nA: {}\r\n\r\n", "a".repeat(size));
        assert_eq!(
            [60 << 10, 64 << 10].map(|size| read_request(&mut head(size).as_bytes()).is_some()),
            [true, false]
        );
    }

    #[test]
    fn fuzzed_requests_pass_on_no_header_of_the_proxys_and_no_second_request() {
        let post = "POST http://example.com:80/a?b HTTP/1.1\r\nContent-Length: 2\r\nProxy-Authorization: x\r\n\r\nhi";
        crate::fuzz::bytes(
            1,
            &[post, "CONNECT [::1]:443 HTTP/1.1\r\nHost: a\r\n\r\n"],
            |mut bytes| {
                let Some(ProxyRequest { target, headers, .. }) = read_request(&mut bytes) else {
                    return false;
                };
                assert!(
                    headers
                        .lines()
                        .all(|line| line.contains(": ") && !line.starts_with("proxy-authorization:"))
                );
                HostPattern::of(&target).is_some()
            },
        );
    }
}
