//! `autocode dashboard`

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::json;

use crate::cli::global_options::GlobalOptions;
use crate::cli::output::terminal;
use crate::host::fs::files;
use crate::jobs::investigate::work::service::{LOCAL_OWNER, ensure_name};
use crate::web::DashboardServer;

// The arguments of `autocode dashboard`.
#[derive(Args)]
pub struct DashboardArguments {
    /// The port to listen on [default: a free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// The address to listen on. There is no TLS, so from another machine prefer an SSH tunnel
    #[arg(long, value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST.into())]
    listen: IpAddr,
    /// Server mode: a TOML file of NAME = "TOKEN". Each such owner has investigations of their own, and nothing else
    #[arg(long, value_name = "FILE")]
    owners: Option<PathBuf>,
}

pub fn main(global: &GlobalOptions, arguments: &DashboardArguments) -> Result<ExitCode> {
    let address = SocketAddr::new(arguments.listen, arguments.port.unwrap_or(0));
    let project = global.project()?;
    let owners = match &arguments.owners {
        Some(file) => read_owners(file).with_context(|| file.display().to_string())?,
        None => BTreeMap::new(),
    };
    let dashboard = DashboardServer::open(project, address, owners)?;
    // The link is printed without redaction, which would take its token out.
    if global.json {
        terminal::json_line(&json!({"url": dashboard.link(), "token": dashboard.token()}));
    } else {
        terminal::print(&dashboard.link());
    }
    if !arguments.listen.is_loopback() {
        terminal::warn("Other machines can reach this address, and the token crosses the network in the clear.");
    }
    terminal::note("Whoever has this link can start and steer runs as you. Ctrl-C ends the dashboard, and no run.");
    dashboard.serve()?;
    Ok(ExitCode::SUCCESS)
}

fn read_owners(file: &Path) -> Result<BTreeMap<String, String>> {
    let text = files::read_text(File::open(file)?, files::MAX_SETTINGS_MIB)?;
    // The parser's own message would show the line, with its token.
    let owners: BTreeMap<String, String> = toml::from_str(&text)
        .ok()
        .context("write each line as NAME = \"TOKEN\"")?;
    let mut tokens = BTreeSet::new();
    for (name, token) in &owners {
        ensure_name(name)?;
        ensure!(
            name != LOCAL_OWNER,
            "{LOCAL_OWNER} is the owner of the link that the dashboard prints"
        );
        let is_sound =
            token.len() >= 20 && token.bytes().all(|byte| byte.is_ascii_alphanumeric()) && tokens.insert(token);
        ensure!(
            is_sound,
            "{name} needs a token of their own, of at least 20 letters and digits"
        );
    }
    Ok(owners)
}
