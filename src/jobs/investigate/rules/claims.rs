//! How a claim is made. The model writes its words, and the runner fills in every number and quotation from the record.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::job::{Analysis, AnalysisKind, InvestigationJob};

const NUMBER_WORDS: &str = "eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen twenty thirty forty fifty \
    sixty seventy eighty ninety hundred thousand million billion trillion";
/// Alone, these are ordinary words.
const SMALL_WORDS: &str = "zero one two three four five six seven eight nine ten";
const MAX_TEXT: usize = 4000;
const MAX_EVIDENCE: usize = 32;
/// A shorter quotation could be found anywhere.
const MIN_QUOTE: usize = 12;

static NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"-?(?:\d+(?:[.,]\d+)*|\.\d+)(?:[eE][-+]?\d+)?").expect("the pattern is valid"));
static QUOTED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""[^"]+"|“[^”]+”|„[^“”]+[“”]|«[^»]+»|‘[^’]+’|(?:^|\s)'[^']+'(?:\W|$)"#).expect("the pattern is valid")
});

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ClaimVerdict {
    Supports,
    Challenges,
    Mixed,
    NotComparable,
    Insufficient,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Label {
    ModelJudgement,
    Digitised,
    Chosen,
    Circular,
    AdaptiveSelection,
    Exploratory,
    NotReproduced,
    ReadsNoData,
    Holdout,
    Retracted,
    Uncatalogued,
    IncompleteExtraction,
}

/// One of: `analysis` and `pointer`; `source`, `part` and `quote`, with `number` to use one number of that quotation; or
/// `source`, `part` and `digitised`, for a value that you have read off a rendered page.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cited {
    pub analysis: Option<String>,
    /// A JSON pointer to a number in its result.
    pub pointer: Option<String>,
    /// A source's id, or the path of one of the workflow's own files or outputs, which has no parts.
    pub source: Option<String>,
    pub part: Option<usize>,
    pub quote: Option<String>,
    /// Exactly as the quotation spells it.
    pub number: Option<String>,
    pub digitised: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ClaimEvidence {
    #[serde(flatten)]
    pub cited: Cited,
    /// What stands for it in a text.
    pub shown: String,
    pub labels: BTreeSet<Label>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct JobClaim {
    pub id: String,
    pub subject: String,
    pub verdict: ClaimVerdict,
    pub statement: Vec<TextSpan>,
    pub evidence: Vec<ClaimEvidence>,
    pub labels: BTreeSet<Label>,
    /// The claims on the same subject that have another verdict.
    pub conflicts_with: Vec<String>,
}

/// The model's words, or with `from` a value that the runner has filled in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TextSpan {
    pub text: String,
    pub from: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Presentation {
    pub summary: Vec<TextSpan>,
}

impl Label {
    pub fn meaning(self) -> &'static str {
        match self {
            Label::ModelJudgement => "The verdict and its wording are a model's. Only the values were checked.",
            Label::Digitised => "A model read the value off an image, so it is approximate.",
            Label::Chosen => "A model chose the value, as a parameter of a child run.",
            Label::Uncatalogued => "It is from an address that a model chose, and no catalogue vouches for it.",
            Label::Circular => "It rests only on the outputs of the run under investigation.",
            Label::AdaptiveSelection => {
                "Other tries at it, or other scripts on the same data, were run and are not cited."
            }
            Label::Exploratory => "It was made after the holdout data had been used.",
            Label::NotReproduced => "A second run gave another result.",
            Label::ReadsNoData => "The code opened none of the data.",
            Label::Holdout => "It comes from frozen code on the holdout data.",
            Label::Retracted => "The source has been retracted or withdrawn.",
            Label::IncompleteExtraction => "Part of the source could not be read.",
        }
    }
}

/// Gives the retained text of a source's part, or of one of the workflow's files.
pub type SourceTextReader<'a> = &'a dyn Fn(&str, Option<usize>) -> Result<String, String>;

pub fn assess(
    job: &InvestigationJob,
    subject: String,
    verdict: ClaimVerdict,
    statement: &str,
    cited: Vec<Cited>,
    read: SourceTextReader,
) -> Result<JobClaim, String> {
    if cited.len() > MAX_EVIDENCE
        || cited.is_empty() && !matches!(verdict, ClaimVerdict::Insufficient | ClaimVerdict::NotComparable)
    {
        return Err(format!("this verdict needs from 1 to {MAX_EVIDENCE} items of evidence"));
    }
    let checked =
        (1..).zip(cited).map(|(number, one)| check(job, one, read).map_err(|why| format!("evidence {number}: {why}")));
    let (evidence, id) = (checked.collect::<Result<Vec<_>, _>>()?, format!("C{}", job.claims.len() + 1));
    fill(&subject, |_| None).map_err(|why| format!("subject: {why}"))?;
    let statement = fill(statement, |key| {
        Some((format!("{id}.{key}"), evidence.get(key.parse::<usize>().ok()?.checked_sub(1)?)?))
    })?;

    let mut labels: BTreeSet<_> = evidence.iter().flat_map(|one| &one.labels).copied().collect();
    // One independent item is enough to break a circle.
    if evidence.iter().any(|one| !one.labels.contains(&Label::Circular)) {
        labels.remove(&Label::Circular);
    }
    let used: Vec<_> = evidence.iter().filter_map(|one| job.analysis(one.cited.analysis.as_ref()?).ok()).collect();
    let is_a_rival = |one: &Analysis, other: &Analysis| {
        one.kind == other.kind
            && (one.name == other.name
                || one.reads == other.reads
                || matches!(one.kind, AnalysisKind::ChildRun | AnalysisKind::HoldoutEvaluation))
    };
    let mut uncited = job.analyses.iter().filter(|other| used.iter().all(|one| one.id != other.id));
    labels
        .extend(uncited.any(|other| used.iter().any(|one| is_a_rival(one, other))).then_some(Label::AdaptiveSelection));
    labels.insert(Label::ModelJudgement);
    let differs =
        |other: &&JobClaim| other.verdict != verdict && other.subject.trim().eq_ignore_ascii_case(subject.trim());
    let conflicts_with = job.claims.iter().filter(differs).map(|other| other.id.clone()).collect();
    Ok(JobClaim { id, subject, verdict, statement, evidence, labels, conflicts_with })
}

pub fn present(job: &InvestigationJob, summary: &str) -> Result<Presentation, String> {
    if job.claims.is_empty() {
        return Err("assess at least one claim first, if only as insufficient".to_owned());
    }
    let find = |key: &str| {
        let (id, number) = key.split_once('.')?;
        let claim = job.claims.iter().find(|claim| claim.id == id)?;
        Some((key.to_owned(), claim.evidence.get(number.parse::<usize>().ok()?.checked_sub(1)?)?))
    };
    fill(summary, find).map(|summary| Presentation { summary })
}

fn check(job: &InvestigationJob, cited: Cited, read: SourceTextReader) -> Result<ClaimEvidence, String> {
    let (shown, labels) = match &cited {
        Cited {
            analysis: Some(id),
            pointer: Some(pointer),
            source: None,
            quote: None,
            number: None,
            digitised: None,
            ..
        } => {
            let analysis = job.analysis(id)?;
            let chosen = is_chosen(job, analysis, pointer).then_some(Label::Chosen);
            (computed(analysis, pointer)?, analysis.labels.iter().copied().chain(chosen).collect())
        }
        Cited { analysis: None, source: Some(id), part, quote: Some(quote), number, digitised: None, .. } => {
            if job.source(id).is_ok_and(|source| echoes(&source.work.target, quote)) {
                return Err(format!("those words are in the address that {id} was asked for, so they are your own"));
            }
            (quoted(&read(id, *part)?, quote, number.as_deref())?, labels_of(job, id))
        }
        Cited {
            analysis: None,
            source: Some(id),
            part: Some(part),
            quote: None,
            number: None,
            digitised: Some(value),
            ..
        } => {
            if !job.artifacts.contains_key(&InvestigationJob::page_of(id, *part)) {
                return Err(format!("page {part} of {id} was never rendered, so nothing can have been read off it"));
            }
            (format!("≈{value}"), labels_of(job, id).into_iter().chain([Label::Digitised]).collect())
        }
        _ => {
            return Err(
                "give analysis and pointer; or source, part and quote; or source, part and digitised".to_owned()
            );
        }
    };
    Ok(ClaimEvidence { cited, shown, labels })
}

/// A child run's report may repeat what it was given.
fn is_chosen(job: &InvestigationJob, analysis: &Analysis, pointer: &str) -> bool {
    let (value, given) = (analysis.result.pointer(pointer), analysis.result["parameters"].as_object());
    let mut changed = given.into_iter().flatten().filter(|(name, new)| job.context.parameters.get(*name) != Some(new));
    let number = |value: &Value| value.as_f64().or_else(|| value.as_str()?.parse().ok());
    analysis.kind == AnalysisKind::ChildRun
        && changed.any(|(_, new)| number(new).is_some() && number(new) == value.and_then(number))
}

/// Whether a quotation has three words in a row from the query of `target`, which a search page would repeat.
fn echoes(target: &str, quote: &str) -> bool {
    let words = |text: &str| -> Vec<String> {
        text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
    };
    let query = target.split_once('?').unwrap_or_default().1;
    let asked = words(&percent_encoding::percent_decode_str(query).decode_utf8_lossy());
    let runs: BTreeSet<_> = asked.windows(3).collect();
    words(quote).windows(3).any(|run| runs.contains(run))
}

fn labels_of(job: &InvestigationJob, source: &str) -> BTreeSet<Label> {
    let Ok(source) = job.source(source) else { return [Label::Circular].into() };
    let applying = [
        (source.work.retracted == Some(true), Label::Retracted),
        (source.work.doi.is_none() && source.work.arxiv.is_none(), Label::Uncatalogued),
        (!source.incomplete.is_empty(), Label::IncompleteExtraction),
    ];
    applying.into_iter().filter_map(|(applies, label)| applies.then_some(label)).collect()
}

fn computed(analysis: &Analysis, pointer: &str) -> Result<String, String> {
    let value = analysis
        .result
        .pointer(pointer)
        .filter(|value| analysis.error.is_none() && (value.is_number() || value.is_boolean()));
    let value = value.ok_or_else(|| format!("{} has no number at {pointer:?}", analysis.id))?;
    // A small count may be in the code by chance.
    let is_typed = |literal: f64| {
        value.as_f64().map(f64::abs) == Some(literal.abs()) && (literal.fract() != 0. || literal.abs() >= 100.)
    };
    let code = analysis.code.as_deref().unwrap_or_default().replace(',', " ").replace('_', "");
    match NUMBER.find_iter(&code).any(|found| found.as_str().parse().is_ok_and(is_typed)) {
        true => Err(format!("{value} is typed into the code of {}, and not computed by it", analysis.id)),
        false => Ok(value.to_string()),
    }
}

/// Line breaks and ligatures are the typesetter's, and all else must be the same.
fn plain(text: &str) -> String {
    let ligatures = [("ﬁ", "fi"), ("ﬂ", "fl"), ("ﬀ", "ff"), ("ﬃ", "ffi"), ("ﬄ", "ffl"), ("−", "-"), ("\u{ad}", "")];
    let text = ligatures.iter().fold(text.to_owned(), |text, (from, to)| text.replace(from, to));
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn quoted(retained: &str, quote: &str, number: Option<&str>) -> Result<String, String> {
    let (retained, quote) = (plain(retained), plain(quote));
    let numbers: Vec<_> = NUMBER.find_iter(&retained).map(|found| found.range()).collect();
    // A cut through a word or a number alters it as surely as another letter does.
    let is_a_seam = |at: usize| {
        let splits_a_word =
            retained[..at].ends_with(char::is_alphanumeric) && retained[at..].starts_with(char::is_alphanumeric);
        let next = numbers.get(numbers.partition_point(|number| number.end <= at));
        !splits_a_word && next.is_none_or(|number| at <= number.start)
    };
    if !(MIN_QUOTE..=MAX_TEXT).contains(&quote.len()) {
        return Err(format!("a quotation has from {MIN_QUOTE} to {MAX_TEXT} characters"));
    } else if !retained.match_indices(&quote).any(|(at, _)| is_a_seam(at) && is_a_seam(at + quote.len())) {
        return Err("the quotation is not in the retained text there, word for word".to_owned());
    }
    match number.map(plain) {
        None => Ok(format!("“{quote}”")),
        Some(number) if NUMBER.find_iter(&quote).any(|found| found.as_str() == number) => Ok(number),
        Some(number) => Err(format!("{number} is not a number of that quotation")),
    }
}

/// Puts the evidence in the place of each `{{key}}`, and refuses a number or a quotation of the model's own.
fn fill<'a>(text: &str, find: impl Fn(&str) -> Option<(String, &'a ClaimEvidence)>) -> Result<Vec<TextSpan>, String> {
    if text.trim().is_empty() || text.len() > MAX_TEXT {
        return Err(format!("a text has from 1 to {MAX_TEXT} characters"));
    }
    let (mut spans, mut rest) = (Vec::new(), text);
    while let Some((words, (key, after))) =
        rest.split_once("{{").and_then(|(words, more)| Some((words, more.split_once("}}")?)))
    {
        let (from, evidence) = find(key.trim()).ok_or_else(|| format!("{{{{{key}}}}} stands for no evidence"))?;
        // With a sign, an exponent or another value against it, it would read as another number.
        let is_among = |marks: &str, c: char| c.is_whitespace() || marks.contains(c);
        let opens = words.chars().next_back().map_or(spans.is_empty(), |c| is_among("([=<>$", c));
        if !opens || !after.chars().next().is_none_or(|c| is_among(".,;:!?)]%°", c)) {
            return Err(format!("{{{{{key}}}}} must stand apart from any sign, letter or other value"));
        }
        spans.extend([
            TextSpan { text: words.into(), from: None },
            TextSpan { text: evidence.shown.clone(), from: Some(from) },
        ]);
        rest = after;
    }
    spans.push(TextSpan { text: rest.into(), from: None });
    let own = spans.iter().map(|span| if span.from.is_some() { "#" } else { &span.text }).collect::<String>();
    // A name may end in a digit or two, as R2 and x1 do.
    let is_a_name =
        |word: &str| word.starts_with(char::is_alphabetic) && word.chars().filter(|c| c.is_numeric()).count() < 3;
    let words: Vec<_> = own.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect();
    let is = |at: usize, among: &str| {
        words.get(at).is_some_and(|word| among.split_whitespace().any(|one| one.eq_ignore_ascii_case(word)))
    };
    let is_a_number = |&(at, word): &(usize, &&str)| {
        word.contains(char::is_numeric) && !is_a_name(word)
            || is(at, NUMBER_WORDS)
            || is(at, SMALL_WORDS) && (is(at + 1, "percent") || is(at + 1, "point") && is(at + 2, SMALL_WORDS))
    };
    if let Some((_, number)) = words.iter().enumerate().find(is_a_number) {
        return Err(format!("the number {number} is not from any evidence. Cite where it comes from, or leave it out"));
    }
    if let Some(quote) = QUOTED.find_iter(&own).find(|found| found.as_str().split_whitespace().count() > 2) {
        return Err(format!("the quotation {} is not from any evidence. Cite it as a quote", quote.as_str().trim()));
    }
    spans.retain(|span| !span.text.is_empty());
    Ok(spans)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_holds_no_number_or_quotation_of_the_models_own() {
        let evidence = ClaimEvidence { cited: Cited::default(), shown: "0.5".into(), labels: BTreeSet::new() };
        let filled = |text| fill(text, |key| (key == "1").then(|| ("C1.1".into(), &evidence)));
        for honest in ["R2 is {{1}}, and x1's is {{1}}.", "The \"ridge\" fit doesn't differ, and it's one of two."] {
            assert!(filled(honest).is_ok(), "{honest}");
        }
        let invented = "It is 0.7|about 7%|{{1}}1|-{{1}}|{{1}}{{1}}|{{1}}e{{1}}|{{2}}|{{1}}e5|–{{1}}|{{1}}\u{200b}{{1}}|ten percent|zero point nine|forty-two|½ of it|x12345|７|He wrote \"it is so\"|As in 'it is so'.";
        invented.split('|').for_each(|text| assert!(filled(text).is_err(), "{text}"));
    }

    #[test]
    fn fuzzed_statements_lose_no_word() {
        let evidence = ClaimEvidence { cited: Cited::default(), shown: "0.5".into(), labels: BTreeSet::new() };
        crate::fuzz::text(&["R2 is {{1}}, and the \"ridge\" fit's is ({{ 1 }}), one of two."], move |text| {
            let spans = fill(text, |key| (key == "1").then(|| ("C1.1".into(), &evidence)));
            spans
                .inspect(|spans| assert!(spans.iter().all(|span| span.from.is_some() || text.contains(&span.text))))
                .is_ok()
        });
    }

    #[test]
    fn fuzzed_sources() {
        crate::fuzz::text(&["?The ﬁt, with an\n  intercept of −34,822.63e5 or 1 2 3 here."], |text| {
            echoes(text, "an intercept of") | quoted(text, "intercept of -34,822.63e5", Some("-34,822.63e5")).is_ok()
        });
    }

    #[test]
    fn a_page_that_repeats_its_query_is_no_source_for_those_words() {
        assert!(echoes("https://example.com/find?q=the+effect%20is+0.9", "Results for: The effect is 0.9"));
        assert!(!echoes("https://example.com/the-effect-is-small?page=2", "The effect is small"));
    }

    #[test]
    fn a_quotation_matches_whole_words_and_whole_numbers() {
        let retained = "The ﬁt is unstable, with an\n  intercept of −3482258.63 here.";
        assert_eq!(quoted(retained, "The fit is unstable", None).unwrap(), "“The fit is unstable”");
        assert_eq!(quoted(retained, "an intercept of -3482258.63", Some("-3482258.63")).unwrap(), "-3482258.63");
        for altered in
            ["The fit is stable", "stable, with an intercept", "intercept of -3482258", "3482258.63 here.", "The"]
        {
            assert!(quoted(retained, altered, None).is_err(), "{altered}");
        }
        assert!(quoted(retained, "an intercept of -3482258.63", Some("3482258.63")).is_err());
    }
}
