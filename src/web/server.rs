//! The dashboard's HTTP server.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use actix_web::middleware::from_fn;
use actix_web::web::{self, Data};
use actix_web::{App, HttpRequest, HttpResponse, HttpServer};
use anyhow::{Context, Result};

use super::error::ApiError;
use super::events::RunChangeBroadcast;
use super::guard::RequestGuard;
use super::state::DashboardState;
use super::{admission, investigations, pages, queue, routes};
use crate::git::repository::Repository;
use crate::jobs::queue::folder::QueueFolder;
use crate::jobs::run::views::run_index::RunIndex;

/// A dashboard that has its port and its token, and is ready to serve.
pub struct DashboardServer {
    listener: TcpListener,
    address: SocketAddr,
    dashboard: DashboardState,
}

impl DashboardServer {
    /// Reads every journal once, so that no request has to.
    /// `owners` has the token of each owner of investigations, other than the project's own.
    pub fn open(
        repository: Repository,
        address: SocketAddr,
        owners: BTreeMap<String, String>,
    ) -> Result<DashboardServer> {
        let listener = TcpListener::bind(address).with_context(|| {
            format!("cannot listen on {address}. Name another --port, or leave it out for a free one")
        })?;
        let events = RunChangeBroadcast::of(&repository.runs(), QueueFolder::of(&repository))?;
        let run_index = RunIndex::of(&repository);
        run_index.summaries();
        let dashboard = DashboardState {
            repository,
            run_index,
            guard: RequestGuard::new(address.ip(), owners)?,
            events,
        };
        Ok(DashboardServer {
            address: listener.local_addr()?,
            listener,
            dashboard,
        })
    }

    pub fn token(&self) -> &str {
        &self.dashboard.guard.token
    }

    pub fn link(&self) -> String {
        let ip = if self.address.ip().is_unspecified() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            self.address.ip()
        };
        format!(
            "http://{}/?token={}",
            SocketAddr::new(ip, self.address.port()),
            self.token()
        )
    }

    /// Serves until a signal ends the process.
    pub fn serve(self) -> Result<()> {
        let dashboard = Data::new(self.dashboard);
        let app = move || {
            App::new()
                .app_data(dashboard.clone())
                .configure(routes::mount)
                .configure(pages::mount)
                .configure(queue::mount)
                .configure(investigations::mount)
                .default_service(web::to(not_found))
                .wrap(from_fn(admission::admit))
        };
        // A stream of events never ends, so there is nothing to wait for at the end.
        let server = HttpServer::new(app)
            .workers(1)
            .shutdown_timeout(0)
            .listen(self.listener)?;
        actix::System::new().block_on(async { server.run().await })?;
        Ok(())
    }
}

async fn not_found(request: HttpRequest) -> HttpResponse {
    ApiError::not_found("There is nothing at this address.").answer(&request)
}
