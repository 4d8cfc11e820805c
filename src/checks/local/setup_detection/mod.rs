//! Works out how a project's dependencies are installed when it has no `setup-command`, and whether they need to be.
//!
//! `manifests` holds the files that say so, and `projects` finds one `Install` for each project among them, by the
//! table of `package_managers`. `need` compares an install with what the user's checkout has already.

pub mod checkout;
pub mod install;
pub mod manifests;
pub mod need;
mod node;
pub mod package_managers;
pub mod projects;
mod python;
mod python_in_ci;
mod python_requirements;
