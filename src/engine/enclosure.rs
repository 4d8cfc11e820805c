//! What an engine gets inside its boundary beyond what a check does: its program, a private home, and its model.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::adapter::WEB_SEARCH;
use super::attempt::{Berth, Session};
use super::needs::{Folder, Needs};
use crate::farm::Farm;
use crate::host::boundary;
use crate::host::boundary::bridge::Orders;
use crate::host::boundary::broker::Broker;
use crate::host::boundary::hosts::Host;
use crate::host::boundary::policy::{Policy, Rule};
use crate::host::boundary::proxy::Proxy;
use crate::host::files;
use crate::run::containment::Denial;
use crate::run::input::Ending;
use crate::run::pause::Pause;
use crate::run::settings::Settings;
use crate::source::dependencies::Dependencies;
use crate::source::mirror;
use crate::source::tree::Tree;

/// Runs `launch` with all that its engine needs in `tree`, and says what its boundary refused that may have mattered.
pub fn within(
    farm: &Farm,
    tree: &Tree,
    with: &Dependencies,
    needs: &Needs,
    files: &Path,
    launch: impl FnOnce(Berth) -> Result<Session>,
) -> Result<(Session, Vec<Denial>)> {
    let mut site = farm.site_with(tree, with, |policy| {
        needs.programs.iter().for_each(|program| policy.show_program(program));
        needs.readable.iter().for_each(|path| policy.show(path));
    })?;
    farm.seal(&mut site, tree, with);
    let Some(policy) = &mut site.boundary else {
        let env = farm.environment(&site, with);
        return Ok((launch(Berth { site: &site, prefix: Vec::new(), env, meter: None })?, Vec::new()));
    };
    if let Some(obstacle) = tree.doubt_about(&needs.project_files).or(needs.obstacle.clone()) {
        return Err(Pause::Containment(obstacle).into());
    }
    policy.set(files, Rule::Write(files.into()));
    let (enclosure, orders) = Enclosure::build(needs, &farm.settings, policy, files.with_file_name("enclosure"))?;
    if let Some((folder, file)) = needs.marker {
        enclosure.supply(&site.dir.join(folder), file, policy)?;
    }
    if let Some((name, text)) = &needs.replaced_in_tree
        && tree.dir.join(name).is_file()
    {
        enclosure.replace(&site.dir.join(name), text, &enclosure.place.join("in-tree"), policy)?;
    }
    let passed = &farm.settings.pass_env;
    let mut env = farm.environment(&site, with).without_credentials(passed).without(&needs.unset, passed);
    needs.variables.iter().for_each(|(name, value)| env.set(name, value));
    let meter = needs.meter.as_deref();
    let mut session = launch(Berth { site: &site, prefix: farm.probe(&site, orders)?, env, meter })?;

    let said = match &session.ending {
        Ending::Answered(answer) => answer.as_str(),
        Ending::Stalled(_) | Ending::Interrupted => "",
        Ending::Failed(_) | Ending::Stopped(_) => &session.complaints,
    };
    let report = session.ending.answer();
    let denials =
        [enclosure.denials(report), farm.denials(&site, &said[..said.floor_char_boundary(64 << 10)])].concat();
    if let (Ending::Stopped(_), Some(complaint)) = (&session.ending, boundary::complaint(&session.complaints)) {
        session.ending = Ending::Stopped(Pause::Containment(complaint.to_owned()));
    }
    Ok((session, denials))
}

/// One launch's private home and proxy. The home is removed when this is dropped.
struct Enclosure {
    place: PathBuf,
    proxy: Proxy,
    chatter: Vec<Host>,
}

impl Enclosure {
    /// Widens `policy`, and says what the bridge inside is to do. `place` is a folder that the launch does not see.
    fn build(needs: &Needs, settings: &Settings, policy: &mut Policy, place: PathBuf) -> Result<(Enclosure, Orders)> {
        files::remove(&place)?;
        files::make_folder(&place)?;
        let hosts: Vec<_> =
            needs.hosts.iter().chain(&settings.allow_hosts).filter_map(|host| Host::parse(host)).collect();
        let broker = Broker {
            routes: needs.routes.clone(),
            uplink: needs.uplink.clone(),
            allows_web: settings.allow_tools.iter().any(|tool| tool == WEB_SEARCH),
            meter: needs.meter.clone().map(|meter| meter as _),
        };
        let (proxy, orders) = Proxy::open_with(broker, policy, &place, hosts)?;
        let chatter = needs.chatter.iter().filter_map(|host| Host::parse(host)).collect();
        let enclosure = Enclosure { proxy, place, chatter };
        for (number, folder) in needs.folders.iter().enumerate() {
            Enclosure::furnish(folder, &enclosure.place.join(number.to_string()), policy)?;
        }
        for (number, (path, text)) in needs.replaced.iter().enumerate() {
            enclosure.replace(path, text, &enclosure.place.join(format!("file-{number}")), policy)?;
        }
        Ok((enclosure, orders))
    }

    fn furnish(folder: &Folder, private: &Path, policy: &mut Policy) -> Result<()> {
        files::make_folder(private)?;
        if !policy.reach(&folder.path, |_| Rule::Write(private.into())) {
            policy.set(&folder.path, Rule::Write(private.into()));
        }
        let at = folder.path.canonicalize().unwrap_or(folder.path.clone());
        // People keep these as links into a repository of their settings.
        let real = |name: &String| Some((name.clone(), folder.path.join(name).canonicalize().ok()?));
        for (name, original) in folder.copied.iter().filter_map(real) {
            mirror::copy(&original, &private.join(name))?;
        }
        for (name, original) in folder.read_only.iter().filter_map(real) {
            files::make_folder_for(&private.join(&name))?;
            policy.set(at.join(name), Rule::Read(original));
        }
        folder.written.iter().try_for_each(|(name, text)| files::put(&private.join(name), text))
    }

    /// Shows `text` in place of the user's file at `path`. `spare` is where to keep it, if in no private folder.
    fn replace(&self, path: &Path, text: &str, spare: &Path, policy: &mut Policy) -> Result<()> {
        let Ok(real) = path.canonicalize() else { return Ok(()) };
        for seen in [path, &real] {
            if let Some((at, Rule::Write(private))) = policy.at(seen)
                && private.starts_with(&self.place)
                && let Ok(below) = seen.strip_prefix(at)
                && files::stays_below(below)
            {
                return files::put(&private.join(below), text);
            }
        }
        policy.reach(path, |_| Rule::Read(spare.into()));
        files::put(spare, text)
    }

    /// Shows a read-only `folder` as if `file` were in it.
    fn supply(&self, folder: &Path, file: &str, policy: &mut Policy) -> Result<()> {
        let real = folder.canonicalize().unwrap_or(folder.into());
        if let Some((at, Rule::Read(source))) = policy.at(&real)
            && at == real
            && source.is_dir()
            && !source.join(file).exists()
        {
            let copy = self.place.join("project");
            mirror::copy(source, &copy)?;
            files::replace(&copy.join(file), "")?;
            policy.set(real, Rule::Read(copy));
        }
        Ok(())
    }

    fn denials(&self, report: &str) -> Vec<Denial> {
        let is_chatter = |name: &String| {
            let is_usual = Host::parse(name).is_none_or(|host| self.chatter.iter().any(|one| one.covers(&host)));
            is_usual && !report.contains(name.split(':').next().unwrap_or(name))
        };
        self.proxy.refused().into_iter().filter(|name| !is_chatter(name)).take(5).map(Denial::Host).collect()
    }
}

impl Drop for Enclosure {
    fn drop(&mut self) {
        self.proxy.close();
        files::remove(&self.place).ok();
    }
}
