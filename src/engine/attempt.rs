//! Runs one attempt's engine, or reads back what it wrote before a crash.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use super::adapter::{Event, Request};
use super::adapter_for;
use super::transcript::Transcript;
use crate::host::environment::Environment;
use crate::host::files::{self, Tail};
use crate::host::process::{self, Flow, Leash, Site, Stream};
use crate::run::citation::ToolRun;
use crate::run::ids::Role;
use crate::run::input::Ending;
use crate::run::pause::Pause;
use crate::run::settings::Engine;
use crate::run::usage::Usage;

const MAX_OUTPUT_MIB: usize = 128;
/// How long an engine may go on after its report.
const GRACE: Duration = Duration::from_secs(2);

pub struct Attempt<'a> {
    pub role: Role,
    pub engine: Engine,
    /// Where its prompt and output are kept.
    pub folder: PathBuf,
    pub watcher: &'a dyn Fn(&Event),
}

/// What came of it.
pub struct Session {
    pub ending: Ending,
    pub usage: Usage,
    pub tools: Vec<ToolRun>,
    pub duration: Duration,
    pub exit_code: Option<i32>,
}

impl Session {
    pub fn unlaunched(pause: Pause) -> Session {
        let (usage, duration) = (Usage { cost_usd: Some(0.), ..Usage::default() }, Duration::ZERO);
        Session { ending: Ending::Stopped(pause), usage, tools: Vec::new(), duration, exit_code: None }
    }
}

impl Attempt<'_> {
    fn output(&self) -> PathBuf {
        self.folder.join("stdout.jsonl")
    }

    /// `None` if it was never launched.
    pub fn recover(&self) -> Result<Option<Session>> {
        let Ok(file) = File::open(self.output()) else { return Ok(None) };
        let launched = fs::metadata(self.folder.join("stdin"))?.modified()?;
        let duration = file.metadata()?.modified()?.duration_since(launched).unwrap_or_default();
        let (mut reader, mut transcript) = (BufReader::new(file), Transcript::new(adapter_for(&self.engine), &|_| {}));
        while let chunk @ [_, ..] = reader.fill_buf()? {
            transcript.feed(chunk);
            let count = chunk.len();
            reader.consume(count);
        }
        transcript.finish(None, "");
        // An answer that only the program's exit made final is not in its output.
        let saved = fs::read_to_string(self.folder.join("response.txt")).ok();
        let ending = saved.or(transcript.answer.take()).map_or(Ending::Interrupted, Ending::Answered);
        Ok(Some(Session { ending, usage: transcript.usage, tools: transcript.tools(), duration, exit_code: None }))
    }

    pub fn run(
        &self,
        request: &Request,
        site: &Site,
        mut env: Environment,
        limit: Option<Duration>,
        leash: &Leash,
    ) -> Result<Session> {
        let (adapter, stdin) = (adapter_for(&self.engine), self.folder.join("stdin"));
        let invocation = adapter.invocation(request)?;
        files::make_folder(&self.folder)?;
        files::replace(&self.folder.join("prompt.md"), request.prompt)?;
        files::replace(&stdin, invocation.stdin)?;
        invocation.env.into_iter().for_each(|(name, value)| env.set(name, value));
        let argv = [invocation.program.into()].into_iter().chain(invocation.args).collect();
        let launch = process::Launch { argv, site, env, stdin: &stdin, limit, one_stream: false, leash };

        let (mut transcript, mut complaints) = (Transcript::new(adapter, self.watcher), Tail::new(8 << 10));
        let mut room = MAX_OUTPUT_MIB << 20;
        let run = || {
            let (mut stderr, mut stdout) =
                (File::create(self.folder.join("stderr.log"))?, File::create(self.output())?);
            launch.run(|stream, chunk| {
                let chunk = &chunk[..chunk.len().min(room)];
                room -= chunk.len();
                // To the file first, so that a crash loses nothing that we have seen.
                match stream {
                    Stream::Out => stdout.write_all(chunk).map(|()| transcript.feed(chunk))?,
                    Stream::Err => stderr.write_all(chunk).map(|()| complaints.push(chunk))?,
                }
                Ok(match (room, &transcript.answer) {
                    (0, _) => Flow::EndWithin(Duration::ZERO),
                    (_, Some(_)) => Flow::EndWithin(GRACE),
                    _ if transcript.is_locked_out() => Flow::EndWithin(Duration::ZERO),
                    (_, None) => Flow::Continue,
                })
            })
        };
        let exit =
            run().with_context(|| format!("cannot run the engine with its output in {}", self.folder.display()))?;
        transcript.finish(exit.code, &complaints.excerpt());

        let role = self.role;
        let no_report = |detail| Ending::Stopped(Pause::NoReport { role, detail });
        let ending = match (transcript.answer.take(), transcript.error.take(), exit.code) {
            (Some(answer), ..) => {
                files::replace(&self.folder.join("response.txt"), &answer)?;
                Ending::Answered(answer)
            }
            _ if leash.is_cut() => Ending::Interrupted,
            _ if room == 0 => no_report(format!("its engine wrote more than {MAX_OUTPUT_MIB} MiB, and was stopped.")),
            (_, Some(error), _) => Ending::Stopped(Pause::Engine { role, error }),
            _ if exit.timed_out => Ending::Stopped(Pause::Timeout { role }),
            (.., Some(code)) => no_report(format!("its engine exited with code {code}.\n{}", complaints.excerpt())),
            (.., None) => no_report("its engine was killed.".to_owned()),
        };
        Ok(Session {
            ending,
            usage: transcript.usage,
            tools: transcript.tools(),
            duration: exit.duration,
            exit_code: exit.code,
        })
    }
}
