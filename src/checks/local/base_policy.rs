//! The part of a sandbox that is worked out once for all of a check runner's launches.

use crate::checks::secret_files::SecretFiles;
use crate::host::sandbox::machine::HostSandboxPolicy;
use crate::model::sandbox::SandboxBackend;

/// What is the same for every launch of one check runner.
pub struct BaseSandboxPolicy {
    pub backend: SandboxBackend,
    pub machine: HostSandboxPolicy,
    pub secrets: SecretFiles,
}
