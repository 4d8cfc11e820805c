//! The files that govern how a project is built and deployed. More is at stake in those than in its code.

use super::scope::{declares_dependencies, is_among, split};

const BUILD_FILES: &str = "Makefile GNUmakefile makefile *.mk CMakeLists.txt *.cmake meson.build build.rs pom.xml *.gradle \
    *.gradle.kts gradle.properties *.csproj *.gemspec BUILD.bazel MODULE.bazel *.bzl justfile MANIFEST.in tsconfig*.json \
    rust-toolchain* .python-version .nvmrc .tool-versions .npmrc .yarnrc* pnpm-workspace.yaml deno.json* environment.yaml \
    constraints*.txt *.lock *.lockfile .gitmodules flake.nix webpack.config.* rollup.config.* vite.config.* babel.config.* \
    Package.swift configure.ac Makefile.am requirements*.in";
const DEPLOYMENT_FILES: &str = ".gitlab-ci.yml .travis.yml .drone.yml Jenkinsfile* azure-pipelines* bitbucket-pipelines.yml \
    cloudbuild.* appveyor.yml action.yml action.yaml Dockerfile* *.dockerfile *.Dockerfile Containerfile* docker-compose* \
    compose.yml compose.yaml *.tf *.tfvars *.hcl *.bicep Chart.yaml kustomization.y* skaffold.yaml serverless.y* Pulumi.* \
    Procfile fly.toml vercel.json netlify.toml render.yaml wrangler.* app.yaml deployment.y* deploy*.sh deploy.y* \
    cloudformation.* CODEOWNERS";
const DEPLOYMENT_FOLDERS: &str = ".circleci .buildkite .gitlab .ci k8s kubernetes helm charts cloudformation terraform ansible deploy deployment deployments infra";

/// Whether the file declares dependencies, or says how the project is built.
pub fn governs_the_build(path: &str) -> bool {
    let (folder, name) = split(path);
    declares_dependencies(path) || is_among(BUILD_FILES, name) || has_a_part(folder, ".cargo")
}

/// Whether the file is a workflow of CI, or says how the project is deployed.
pub fn governs_deployment(path: &str) -> bool {
    let (folder, name) = split(path);
    let is_a_workflow =
        has_a_part(folder, ".github .gitea .forgejo") && has_a_part(folder, "workflows actions scripts");
    // A package of the product's may be called `deploy` too.
    let is_a_definition = has_a_part(folder, DEPLOYMENT_FOLDERS)
        && !is_among("*.py *.rs *.go *.js *.jsx *.ts *.tsx *.vue *.css *.java *.md", name);
    is_a_workflow || is_a_definition || is_among(DEPLOYMENT_FILES, name)
}

fn has_a_part(folder: &str, patterns: &str) -> bool {
    folder.split('/').any(|part| is_among(patterns, part))
}
