//! The package registries that a set-up may reach: the public ones, and those that the user's own tools are pointed at.

use std::env;

use serde::Deserialize;

use super::hosts::HostPattern;
use super::machine::expand;
use crate::host::fs::files;
use crate::model::scope::fits;

/// The content of `config/registries.toml`: the public registries, and the variables and files that name others.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PackageRegistries {
    public: Vec<String>,
    variables: Vec<String>,
    user_files: Vec<String>,
    project_files: Vec<String>,
}

impl PackageRegistries {
    pub fn known() -> anyhow::Result<PackageRegistries> {
        let registries = toml::from_str(include_str!("../../../config/registries.toml"))?;
        Ok(registries)
    }

    pub fn is_a_project_file(&self, path: &str) -> bool {
        let name = path.rsplit('/').next().unwrap_or(path);
        self.project_files
            .iter()
            .any(|pattern| fits(pattern, name) || path.ends_with(pattern))
    }

    /// Lists the registries' hosts.
    /// `project_texts` are the project's own settings files, from a revision that the user trusts.
    pub fn hosts(&self, project_texts: &[String]) -> Vec<HostPattern> {
        let mut hosts: Vec<_> = self.public.iter().filter_map(|name| HostPattern::parse(name)).collect();
        for (name, value) in env::vars_os() {
            let name = name.to_string_lossy().to_uppercase();
            if self.variables.iter().any(|pattern| fits(pattern, &name)) {
                hosts.extend(hosts_in(&value.to_string_lossy()));
            }
        }
        for file in self.user_files.iter().flat_map(|name| expand(name)) {
            let text = files::text_or_empty(&file);
            // XML also has the addresses of its schemas.
            let lines = settings_of(&text).filter(|line| !file.ends_with("settings.xml") || line.contains("<url>"));
            hosts.extend(lines.flat_map(hosts_in));
        }
        for text in project_texts {
            hosts.extend(
                settings_of(text)
                    .filter(|line| names_a_registry(line))
                    .flat_map(hosts_in),
            );
        }
        hosts
    }
}

/// A manifest also has the addresses of a home page and the like, which do not count.
fn names_a_registry(line: &str) -> bool {
    let key = line.split("://").next().unwrap_or_default().to_lowercase();
    let key = key.trim_start();
    ["registry", "index", "find-links"]
        .iter()
        .any(|word| key.contains(word))
        || ["url", "-i ", "-f "].iter().any(|start| key.starts_with(start))
}

/// The lines that are not comments, and name no HTTP proxy: to allow a proxy would be to allow every host.
fn settings_of(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| {
        let key = line.split("://").next().unwrap_or_default().to_lowercase();
        // conda lists its proxies as `http:` and `https:`.
        let is_a_proxy =
            key.replace("goproxy", "").contains("proxy") || key.contains("http: ") || key.contains("https: ");
        !key.trim_start().starts_with(['#', ';']) && !is_a_proxy
    })
}

fn hosts_in(text: &str) -> impl Iterator<Item = HostPattern> {
    let words = text.split(|letter: char| letter.is_whitespace() || "\"'<>,|=+".contains(letter));
    words
        .filter(|word| word.starts_with("http://") || word.starts_with("https://"))
        .filter_map(HostPattern::parse)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_projects_registries_count_and_its_home_page_its_comments_and_its_proxy_do_not() {
        let text = "@own:registry=https://npm.test/a\r\nregistry = \"sparse+https://crates.test/\"\n--index-url http://me:pw@pip.test:81/s\n\
                    Homepage = \"https://home.test\"\n# registry=https://old.test\nregistry-proxy=http://proxy.test:3128";
        let hosts = PackageRegistries::known().unwrap().hosts(&[text.to_owned()]);
        let own: Vec<_> = hosts
            .iter()
            .map(HostPattern::to_string)
            .filter(|host| host.contains(".test"))
            .collect();
        assert_eq!(own, ["npm.test:443", "crates.test:443", "pip.test:81"]);
    }
}
