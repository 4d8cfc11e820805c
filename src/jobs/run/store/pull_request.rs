//! The title and body of a pull request, within GitHub's limits. No agent's text in them sets anything off.

use anyhow::Result;

use super::markdown;
use crate::host::secrets::redaction::{line, redact};
use crate::jobs::run::rules::summaries::evidence::RunEvidence;
use crate::model::github_text::without_github_triggers;

const UNPROVEN: &str = " (unproven)";
/// GitHub's limits are in characters. Counting the body's bytes errs on the safe side.
pub const MAX_TITLE: usize = 256 - UNPROVEN.len();
const MAX_BODY: usize = 65_536;

/// How the body ends, with the commit that it describes.
const STAMP: &str = "<!-- autocode evidence for ";

/// What a reviewer must know beside the evidence.
pub struct PullRequestContext<'a> {
    pub commit: &'a str,
    /// `#7`, or the URL of another repository's issue.
    pub closes: Option<String>,
    pub withheld_files: usize,
    pub earlier_commits: usize,
}

/// Whether an agent's commit messages can be published as they are.
pub fn is_harmless(messages: &str) -> bool {
    without_github_triggers(&redact(messages)) == messages
}

/// The plan's outcome, on one line.
pub fn subject(evidence: &RunEvidence) -> String {
    line(
        &without_github_triggers(&line(evidence.outcome, MAX_TITLE)),
        MAX_TITLE - 1,
    )
}

pub fn title(subject: &str, is_unproven: bool) -> String {
    format!("{subject}{}", if is_unproven { UNPROVEN } else { "" })
}

pub fn unlabelled(title: &str) -> &str {
    title.trim_end_matches(UNPROVEN)
}

pub fn body(evidence: &RunEvidence, context: &PullRequestContext) -> Result<String> {
    let mut opening = Vec::new();
    if let Some(issue) = &context.closes {
        opening.push(format!("Closes {issue}"));
    }
    if evidence.unproven {
        opening.push("**Unproven.** No test was shown to fail before this change and pass after it.".to_owned());
    }
    opening.extend(caveats(context.withheld_files, context.earlier_commits));
    if context.commit != evidence.source.commit.0 {
        opening.push(format!(
            "The run's change is published as one commit, `{:.12}`.",
            context.commit
        ));
    }
    Ok(stamped(&opening, &markdown::render(evidence)?, context.commit))
}

/// The paragraphs that say how what is published differs from what was checked.
pub fn caveats(withheld_files: usize, earlier_commits: usize) -> Vec<String> {
    let mut opening = Vec::new();
    if let count @ 1.. = withheld_files {
        opening.push(format!(
            "**This exact tree was not checked.** The checks below also saw the author's uncommitted work, in {count} \
             of the files. That work is left out here."
        ));
    }
    if let count @ 1.. = earlier_commits {
        opening.push(format!(
            "The run started on top of {count} of these commits. The evidence does not cover those."
        ));
    }
    opening
}

/// A body of our own `opening` paragraphs and of a `page` that others had a hand in, which describes `commit`.
pub fn stamped(opening: &[String], page: &str, commit: &str) -> String {
    let opening: String = opening.iter().map(|paragraph| format!("{paragraph}\n\n")).collect();
    let ending = format!("\n{STAMP}{commit} -->\n");
    let page = fitted(&without_github_triggers(page), MAX_BODY - opening.len() - ending.len());
    opening + &page + &ending
}

/// A body that a person has written anew has no stamp, and is theirs.
pub fn is_outdated(body: &str, commit: &str) -> bool {
    body.contains(STAMP) && !body.contains(&format!("{STAMP}{commit}"))
}

/// Each section gets an equal share, so that no long table can crowd out what was not verified.
fn fitted(page: &str, room: usize) -> String {
    const CUT: &str = "\n\n*The rest of this section is in the run's `evidence.md`.*\n";
    const HEADING: &str = "\n## ";
    if page.len() <= room {
        return page.to_owned();
    }
    let share = (room / page.split(HEADING).count()).saturating_sub(HEADING.len());
    let fit = |section: &str| {
        if section.len() <= share {
            return section.to_owned();
        }
        section[..section.floor_char_boundary(share.saturating_sub(CUT.len()))].to_owned() + CUT
    };
    let mut cut = page.split(HEADING).map(fit).collect::<Vec<_>>().join(HEADING);
    // With very many sections, even the notes that they were cut do not fit.
    cut.truncate(cut.floor_char_boundary(room));
    cut
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_trigger_is_parted_once_and_other_text_is_left_alone() {
        let parted = r"@|bo @|org/team fixes \#|1 a/b#|2 gh-|3 https://h/a/b/issues/|4 /pull/|5 [skip| ci] [CI ski|p] skip-checks|: true";
        let armed = parted.replace('|', "");
        let parted = parted.replace('|', "\u{200b}");
        assert_eq!(
            [without_github_triggers(&armed), without_github_triggers(&parted)],
            [parted.clone(), parted]
        );
        assert!(is_harmless("# Title\n\nC# @ 5 high-5 #é @é"));
    }

    #[test]
    fn a_page_of_very_many_sections_still_fits() {
        let cut = fitted(&"\n## Café".repeat(2000), 1000);
        assert!((900..=1000).contains(&cut.len()), "{cut}");
    }

    #[test]
    fn a_long_page_is_cut_between_characters_and_keeps_its_last_section() {
        let page = format!(
            "# Run\n{0}\n## Criteria\n{0}\n## Not verified\n- all of it\n",
            "é".repeat(2000)
        );
        for room in 1000..1010 {
            let cut = fitted(&page, room);
            assert!(
                cut.len() <= room && cut.contains("\n## Criteria\né") && cut.ends_with("- all of it\n"),
                "{cut}"
            );
        }
        assert_eq!(fitted(&page, page.len()), page);
    }
}
