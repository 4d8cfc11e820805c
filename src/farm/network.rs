//! Gives a check a way to the hosts that a person has allowed checks to reach.

use std::ffi::OsString;

use anyhow::Result;
use tempfile::TempDir;

use super::Farm;
use crate::host::boundary::bridge::Orders;
use crate::host::boundary::hosts::Host;
use crate::host::boundary::policy::Network;
use crate::host::boundary::proxy::Proxy;
use crate::host::process::Site;

/// One check's proxy, which closes when this is dropped.
pub(super) struct WayOut {
    pub site: Site,
    /// The start of the check's command line.
    pub bridge: Vec<OsString>,
    proxy: Proxy,
    _folder: TempDir,
}

impl Farm {
    /// `None` if no host is allowed, or if `site` has a network already.
    pub(super) fn way_out_of(&self, site: &Site) -> Result<Option<WayOut>> {
        let hosts: Vec<_> = self.settings.allow_check_hosts.iter().filter_map(|host| Host::parse(host)).collect();
        let mut site = site.clone();
        let Some(policy) =
            site.boundary.as_mut().filter(|policy| !hosts.is_empty() && policy.network == Network::Loopback)
        else {
            return Ok(None);
        };
        let folder = self.fresh_files()?;
        let (proxy, orders): (_, Orders) = Proxy::open_for(policy, folder.path(), hosts)?;
        let bridge = orders.argv(&super::site::own_program()?)?;
        Ok(Some(WayOut { site, bridge, proxy, _folder: folder }))
    }
}

impl Drop for WayOut {
    fn drop(&mut self) {
        self.proxy.close();
    }
}
