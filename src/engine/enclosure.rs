//! What an engine gets inside its boundary beyond what a check does: its program, a private home, and its model.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::attempt::{Berth, Session};
use super::needs::{Folder, Needs};
use crate::farm::Farm;
use crate::host::boundary;
use crate::host::boundary::bridge::Orders;
use crate::host::boundary::hosts::Host;
use crate::host::boundary::policy::{Policy, Rule};
use crate::host::boundary::proxy::Proxy;
use crate::host::sign_in::{self, SignIn};
use crate::host::{files, redaction};
use crate::run::containment::Denial;
use crate::run::input::Ending;
use crate::run::pause::Pause;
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
        return Ok((launch(Berth { site: &site, prefix: Vec::new(), env })?, Vec::new()));
    };
    policy.set(files, Rule::Write(files.into()));
    let (mut enclosure, orders) =
        Enclosure::build(needs, &farm.settings.allow_hosts, policy, files.with_file_name("enclosure"))?;
    if let Some((folder, file)) = needs.marker {
        enclosure.supply(&site.dir.join(folder), file, policy)?;
    }
    let env =
        farm.environment(&site, with).without_credentials(&[&needs.variables[..], &farm.settings.pass_env].concat());
    let berth = Berth { site: &site, prefix: farm.probe(&site, orders)?, env };
    let mut session = sign_in::during(std::mem::take(&mut enclosure.sign_ins), || launch(berth))??;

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

/// One launch's private home and proxy. The home, which holds credentials, is removed when this is dropped.
struct Enclosure {
    place: PathBuf,
    proxy: Proxy,
    chatter: Vec<Host>,
    sign_ins: Vec<SignIn>,
}

impl Enclosure {
    /// Widens `policy`, and says what the bridge inside is to do. `place` is a folder that the launch does not see.
    fn build(needs: &Needs, allowed: &[String], policy: &mut Policy, place: PathBuf) -> Result<(Enclosure, Orders)> {
        files::remove(&place)?;
        files::make_folder(&place)?;
        let hosts: Vec<_> = needs.hosts.iter().chain(allowed).filter_map(|host| Host::parse(host)).collect();
        let (proxy, orders) = Proxy::open_for(policy, &place, hosts)?;
        let chatter = needs.chatter.iter().filter_map(|host| Host::parse(host)).collect();
        let mut enclosure = Enclosure { proxy, place, chatter, sign_ins: Vec::new() };
        for (number, folder) in needs.folders.iter().enumerate() {
            enclosure.furnish(folder, &enclosure.place.join(number.to_string()), policy)?;
        }
        Ok((enclosure, orders))
    }

    fn furnish(&mut self, folder: &Folder, private: &Path, policy: &mut Policy) -> Result<()> {
        files::make_folder(private)?;
        if !policy.reach(&folder.path, |_| Rule::Write(private.into())) {
            policy.set(&folder.path, Rule::Write(private.into()));
        }
        let at = folder.path.canonicalize().unwrap_or(folder.path.clone());
        // People keep these as links into a repository of their settings.
        let real = |name: &&'static str| Some((*name, folder.path.join(name).canonicalize().ok()?));
        for (name, original) in folder.copied.iter().filter_map(real) {
            mirror::copy(&original, &private.join(name))?;
        }
        for (name, original) in folder.read_only.iter().filter_map(real) {
            policy.set(at.join(name), Rule::Read(original));
        }
        for (name, content) in &folder.digests {
            redaction::remember_document(content);
            files::replace(&private.join(name), content.to_string())?;
        }
        for name in folder.sign_ins {
            self.sign_ins.extend(SignIn::copy(&folder.path.join(name), private.join(name))?);
        }
        Ok(())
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
