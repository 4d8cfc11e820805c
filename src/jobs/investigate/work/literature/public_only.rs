//! Keeps a fetch from reaching a private address.

use std::net::IpAddr;

use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::NextTimeout;

/// Checks the very addresses that are then connected to, so a name cannot change its answer in between.
#[derive(Debug)]
pub struct PublicAddressResolver;

impl Resolver for PublicAddressResolver {
    fn resolve(
        &self,
        uri: &http::Uri,
        config: &ureq::config::Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let found = DefaultResolver::default().resolve(uri, config, timeout)?;
        if !found.iter().all(|address| is_public(address.ip())) {
            let refusal = std::io::Error::other("its address is private, and is not among trusted-hosts");
            return Err(ureq::Error::Io(refusal));
        }
        Ok(found)
    }
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            let is_special = matches!(
                v4.octets(),
                [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]
            );
            !is_special && !v4.is_private() && !v4.is_loopback() && !v4.is_link_local()
        }
        // Global unicast, less the ranges that carry an IPv4 address within.
        IpAddr::V6(v6) => {
            matches!(v6.segments(), [0x2000..0x4000, ..]) && !matches!(v6.segments(), [0x2002, ..] | [0x2001, 0, ..])
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_global_address_is_public() {
        let private = "127.0.0.1 10.1.2.3 172.16.0.1 192.168.0.1 169.254.0.9 100.64.0.1 0.0.0.0 ::1 fe80::1 fd00::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::";
        for address in private.split(' ') {
            assert!(!super::is_public(address.parse().unwrap()), "{address}");
        }
        assert!(
            ["203.0.114.1", "2a00::1"]
                .iter()
                .all(|address| super::is_public(address.parse().unwrap()))
        );
    }
}
