//! The servers that already run, and that a person lets checks reach.

use std::collections::BTreeSet;

use crate::checks::runner::CheckRunner;
use crate::host::sandbox::hosts::HostPattern;

impl CheckRunner {
    /// The hosts that a check may reach. What a worker's operator allows is for set-ups alone.
    pub(in crate::checks) fn check_hosts(&self) -> Vec<HostPattern> {
        let parse = |host: &String| HostPattern::parse(host);
        let mut hosts: Vec<_> = self.settings.allow_check_hosts.iter().filter_map(parse).collect();
        if self.given_secrets.is_none() {
            let allowed = self.settings.allow_hosts.iter().filter_map(parse);
            hosts.extend(allowed.filter(|host| host.is_loopback() && host.port.is_some()));
        }
        hosts.retain(|host| !host.is_loopback() || !host.port.is_some_and(|port| self.has_a_service_at(port)));
        hosts
    }

    /// The ports of the servers on this machine that checks may reach.
    pub fn shared_ports(&self) -> Vec<u16> {
        let local = self.check_hosts().into_iter().filter(HostPattern::is_loopback);
        let ports: BTreeSet<_> = local.filter_map(|host| host.port).collect();
        ports.into_iter().collect()
    }
}
