//! The queue's page and its part of the API.

use std::collections::BTreeSet;

use actix_web::http::header::LOCATION;
use actix_web::web::{self, Data, Json, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::authenticated::AuthenticatedRequest;
use super::decision::SubcommandArguments;
use super::endpoint::ApiEndpoint;
use super::error::ApiError;
use super::pages;
use super::state::DashboardState;
use crate::jobs::queue::folder::QueueFolder;
use crate::jobs::queue::overview::QueueOverview;
use crate::jobs::queue::store;
use crate::jobs::run::views::summary::RunListGroup;
use crate::model::flag::CommandLineFlag;

/// Every other setting comes from `.autocode/config.toml`, or from the flags of an earlier `queue run`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "snake_case", tag = "action")]
#[schemars(rename = "QueueAction")]
enum QueueActionBody {
    Add {
        task: String,
        /// The ids of the tasks whose results it starts from.
        #[serde(default)]
        after: Vec<String>,
        #[serde(default)]
        quick: bool,
    },
    /// The queue goes on in the background.
    Run {
        /// Land each finished run on the branch.
        #[serde(default)]
        merge: bool,
        jobs: Option<u8>,
        /// For the whole queue. Zero is no cap.
        max_cost_usd: Option<f64>,
    },
    Pause {},
    Remove {
        id: String,
    },
    Clear {},
}

pub fn endpoints() -> Vec<ApiEndpoint> {
    vec![
        ApiEndpoint::get::<QueueOverview>("/api/queue", "Show the queue", web::to(overview)),
        ApiEndpoint::post::<QueueActionBody, QueueOverview>(
            "/api/queue/actions",
            "Change the queue, or run it",
            web::to(act),
        ),
    ]
}

pub fn mount(config: &mut ServiceConfig) {
    config
        .route("/", web::get().to(home))
        .route("/queue", web::get().to(page))
        .route("/queue/next", web::get().to(next_decision));
}

impl DashboardState {
    fn queue(&self) -> Result<QueueOverview, ApiError> {
        self.run_index.find_stale_results();
        Ok(QueueOverview::read(&self.repository, &self.run_index)?)
    }
}

impl QueueActionBody {
    fn command_line(self) -> SubcommandArguments {
        let mut flags = Vec::new();
        let (subcommand, operands) = match self {
            QueueActionBody::Add { task, after, quick } => {
                flags.extend(after.iter().map(|id| CommandLineFlag::with("after", id)));
                flags.extend(quick.then(|| CommandLineFlag::bare("quick")));
                ("queue add", vec![task])
            }
            QueueActionBody::Run {
                merge,
                jobs,
                max_cost_usd,
            } => {
                flags.push(CommandLineFlag::bare("detach"));
                flags.extend(merge.then(|| CommandLineFlag::bare("merge")));
                flags.extend(jobs.map(|jobs| CommandLineFlag::with("jobs", jobs)));
                flags.extend(max_cost_usd.map(|usd| CommandLineFlag::with("max-cost-usd", usd)));
                ("queue run", Vec::new())
            }
            QueueActionBody::Pause {} => ("queue pause", Vec::new()),
            QueueActionBody::Remove { id } => ("queue remove", vec![id]),
            QueueActionBody::Clear {} => ("queue clear", Vec::new()),
        };
        SubcommandArguments {
            subcommand: Some(subcommand),
            flags,
            operands,
        }
    }
}

async fn overview(dashboard: Data<DashboardState>) -> Result<Json<QueueOverview>, ApiError> {
    DashboardState::work(dashboard, DashboardState::queue).await.map(Json)
}

async fn act(
    dashboard: Data<DashboardState>,
    Json(action): Json<QueueActionBody>,
) -> Result<Json<QueueOverview>, ApiError> {
    let act = move |dashboard: &DashboardState| {
        action.command_line().ask(&dashboard.repository.root)?;
        dashboard.queue()
    };
    DashboardState::work(dashboard, act).await.map(Json)
}

/// The dashboard opens on the queue, in a project that has one. A queue that cannot be read says so on its own page.
async fn home(dashboard: Data<DashboardState>, request: HttpRequest) -> HttpResponse {
    let is_empty =
        |dashboard: &DashboardState| Ok(store::read(&QueueFolder::of(&dashboard.repository))?.tasks.is_empty());
    match DashboardState::work(dashboard.clone(), is_empty).await {
        Ok(true) => pages::runs(dashboard, request).await,
        Ok(false) | Err(_) => page(dashboard, request).await,
    }
}

async fn page(dashboard: Data<DashboardState>, request: HttpRequest) -> HttpResponse {
    let shows_all = pages::shows_all(&request);
    pages::show(dashboard, request, "queue.html", move |dashboard| {
        let runs = dashboard.run_index.summaries();
        let queue = dashboard.queue()?;
        let queued: BTreeSet<_> = queue.tasks.iter().filter_map(|task| task.run_id.as_ref()).collect();
        let others = runs
            .iter()
            .filter(|run| run.group == RunListGroup::NeedsYou && !queued.contains(&run.run_id));
        Ok(json!({"queue": queue, "shows_all": shows_all, "other_runs_in_need": others.count()}))
    })
    .await
}

/// Leads to the first plan or question that waits, and to the queue if none does.
async fn next_decision(dashboard: Data<DashboardState>, request: HttpRequest) -> HttpResponse {
    let queue = match DashboardState::work(dashboard, DashboardState::queue).await {
        Ok(queue) => queue,
        Err(problem) => return problem.answer(&request),
    };
    let next = queue
        .tasks
        .iter()
        .find(|task| matches!(task.needs, Some("approve_goal" | "answer")));
    let path = match next.and_then(|task| task.run_id.as_ref()) {
        Some(run_id) => format!("/runs/{run_id}"),
        None => "/queue".to_owned(),
    };
    let token = AuthenticatedRequest::of(&request)
        .map(|admitted| admitted.token)
        .unwrap_or_default();
    HttpResponse::SeeOther()
        .insert_header((LOCATION, format!("{path}?token={token}")))
        .finish()
}
