//! Takes the secrets out of a tool's settings file, and leaves one that still works.

use roxmltree::Document;

use super::redaction::redact;
use super::sign_ins::without_sign_ins;

/// The parts of Maven's settings that hold its sign-ins, and the one that names a folder which no launch sees.
const PRIVATE_TO_MAVEN: [&str; 3] = ["servers", "proxies", "localRepository"];

/// For a file with one setting on each line. Its URLs lose their sign-ins, and any other line that holds a secret goes.
pub fn lines_without_secrets(text: &str) -> String {
    let text = without_sign_ins(text);
    let lines = text.split_inclusive('\n');
    lines
        .filter(|line| !sets_a_credential(line) && redact(line) == *line)
        .collect()
}

/// For Maven's `settings.xml`. Nothing is left of one that cannot be read.
pub fn xml_without_secrets(text: &str) -> String {
    let Ok(document) = Document::parse(text) else {
        return String::new();
    };
    let mut cleaned = String::new();
    let mut copied_to = 0;
    for node in document.descendants() {
        let name = node.tag_name().name();
        let is_secret = PRIVATE_TO_MAVEN.contains(&name) || names_a_secret(name) || node.is_comment();
        if is_secret && node.range().start >= copied_to {
            cleaned += &text[copied_to..node.range().start];
            copied_to = node.range().end;
        }
    }
    redact(&without_sign_ins(&(cleaned + &text[copied_to..])))
}

fn names_a_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    ["_auth", "token", "password", "passphrase", "secret", "extraheader"]
        .iter()
        .any(|word| name.contains(word))
}

fn sets_a_credential(line: &str) -> bool {
    let is_a_section_header = line.trim_start().starts_with('[');
    // npm puts a registry before the name, as in `//host/:_authToken=`.
    let name = if line.starts_with("//") {
        line
    } else {
        line.split(['=', ':']).next().unwrap_or(line)
    };
    !is_a_section_header && names_a_secret(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_settings_file_keeps_its_registry_and_loses_its_credentials() {
        let npm =
            "registry=https://me:pw@npm.test/\n//npm.test/:_authToken=abc\n[http]\n\textraheader = x y\nfund=false";
        assert_eq!(
            lines_without_secrets(npm),
            "registry=https://npm.test/\n[http]\nfund=false"
        );
    }

    #[test]
    fn mavens_settings_keep_their_mirrors() {
        let settings = "\u{feff}<settings><!-- old: pw --><servers><server><password>pw</password></server></servers>\r\n\
                        <mirror><url>https://me:pw@m.test</url></mirror><gpg.passphrase>pw</gpg.passphrase></settings>";
        let cleaned = "\u{feff}<settings>\r\n<mirror><url>https://m.test</url></mirror></settings>";
        assert_eq!(xml_without_secrets(settings), cleaned);
    }
}
