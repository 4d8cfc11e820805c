//! The dashboard and its JSON API. It holds no rules: it reads journals, and decides by running the command line.

mod api;
mod command;
mod decision;
mod endpoint;
mod events;
mod graph;
mod guard;
mod investigations;
mod openapi;
mod pages;
mod problem;
mod render;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use actix_web::middleware::from_fn;
use actix_web::web::{self, Data};
use actix_web::{App, HttpServer};
use anyhow::{Context, Result};

use crate::git::repository::Repository;
use crate::jobs::run::rules::summaries::live_run_info::LiveRunInfo;
use crate::jobs::run::views::live_info;
use crate::jobs::run::views::live_run::RunSnapshot;
use crate::jobs::run::views::run_index::RunIndex;
use events::Events;
use guard::Guard;
use problem::Problem;

pub use investigations::investigation_file;
pub use render::evidence_file;

pub struct Dashboard {
    listener: TcpListener,
    address: SocketAddr,
    site: Site,
}

/// What every request shares.
struct Site {
    repository: Repository,
    run_index: RunIndex,
    guard: Guard,
    events: Events,
}

impl Dashboard {
    /// Reads every journal once, so that no request has to.
    /// `owners` has the token of each owner of investigations, other than the project's own.
    pub fn open(repository: Repository, address: SocketAddr, owners: BTreeMap<String, String>) -> Result<Dashboard> {
        let listener = TcpListener::bind(address).with_context(|| {
            format!("cannot listen on {address}. Name another --port, or leave it out for a free one")
        })?;
        let (events, run_index) = (Events::of(&repository.runs())?, RunIndex::of(repository.runs()));
        run_index.summaries();
        let site = Site { repository, run_index, guard: Guard::new(address.ip(), owners)?, events };
        Ok(Dashboard { address: listener.local_addr()?, listener, site })
    }

    pub fn token(&self) -> &str {
        &self.site.guard.token
    }

    pub fn link(&self) -> String {
        let ip = if self.address.ip().is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { self.address.ip() };
        format!("http://{}/?token={}", SocketAddr::new(ip, self.address.port()), self.token())
    }

    /// Until a signal ends it.
    pub fn serve(self) -> Result<()> {
        let site = Data::new(self.site);
        let app = move || {
            (App::new().app_data(site.clone()).configure(endpoint::mount).configure(pages::mount))
                .configure(investigations::mount)
                .default_service(web::to(async |request| {
                    Problem::not_found("There is nothing at this address.").answer(&request)
                }))
                .wrap(from_fn(guard::admit))
        };
        // A stream of events never ends, so there is nothing to wait for at the end.
        let server = HttpServer::new(app).workers(1).shutdown_timeout(0).listen(self.listener)?;
        Ok(actix::System::new().block_on(async { server.run().await })?)
    }
}

impl Site {
    /// Does blocking work off the server's thread.
    async fn work<T: Send + 'static>(
        site: Data<Site>,
        job: impl FnOnce(&Site) -> Result<T> + Send + 'static,
    ) -> Result<T, Problem> {
        Ok(web::block(move || job(&site)).await.map_err(anyhow::Error::from)??)
    }

    /// `id` may come from anyone.
    fn look<T>(&self, id: &str, see: impl FnOnce(RunSnapshot) -> Result<T>) -> Result<T> {
        let run_dir = self.run_index.find(id).ok_or_else(|| Problem::not_found("This project has no such run."))?;
        self.run_index.look(&run_dir, see)
    }

    fn live_info(&self, RunSnapshot { run_dir, state, supervisor_alive, .. }: RunSnapshot) -> Result<LiveRunInfo> {
        let selector = vec!["--run-dir".to_owned(), state.start.run_id.to_string()];
        Ok(LiveRunInfo { selector, ..live_info::of(&self.repository, run_dir, state, supervisor_alive)? })
    }
}
