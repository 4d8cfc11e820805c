//! pytest and unittest, each through a probe that runs in the project's own Python.

use anyhow::Result;
use serde_json::json;

use super::results::Results;
use super::words::{self, Words};
use super::{Mode, Order, Runner, records};
use crate::proof::syntax::Language;

const PROBES: [(&str, &str); 4] = [
    ("autocode_mutants.py", include_str!("../../../config/probes/autocode_mutants.py")),
    ("autocode_report.py", include_str!("../../../config/probes/autocode_report.py")),
    ("autocode_pytest.py", include_str!("../../../config/probes/autocode_pytest.py")),
    ("autocode_unittest.py", include_str!("../../../config/probes/autocode_unittest.py")),
];

pub struct Python {
    words: Words,
    /// Where the command says `-m unittest`, unless it is pytest's.
    unittest: Option<usize>,
}

pub fn recognise(words: &[String]) -> Option<Box<dyn Runner>> {
    let unittest = words.windows(2).position(|pair| pair == ["-m", "unittest"]);
    unittest.or(words::position(words, "pytest"))?;
    Some(Box::new(Python { words: words.to_vec(), unittest }))
}

impl Runner for Python {
    fn name(&self) -> &'static str {
        if self.unittest.is_some() { "unittest" } else { "pytest" }
    }

    fn language(&self) -> Option<Language> {
        Some(Language::Python)
    }

    fn command(&self, order: &Order) -> Result<String> {
        PROBES.iter().try_for_each(|(name, text)| order.write(name, text))?;
        let measured = if let Mode::Measure(files) = order.mode { files } else { &[] };
        let measured: Vec<_> =
            measured.iter().filter(|file| file.ends_with(".py")).map(|file| order.root.join(file)).collect();
        let batch = if let Mode::Fork(batch) = order.mode { Some(batch) } else { None };
        let stops_early = batch.is_some() || order.mode == Mode::StopEarly;
        let orders = json!({
            "only": order.only, "stops_early": stops_early, "measured": measured, "root": order.root, "batch": batch,
        });
        order.write("orders.json", &orders.to_string())?;
        let mut words = self.words.clone();
        let setting = match self.unittest {
            Some(at) => {
                words.splice(at..at + 2, [order.file("autocode_unittest.py")]);
                String::new()
            }
            None => format!(
                r#"PYTHONPATH={}"${{PYTHONPATH:+:$PYTHONPATH}}" PYTEST_ADDOPTS="$PYTEST_ADDOPTS -p autocode_pytest""#,
                order.file("")
            ),
        };
        // A command that sets its own path would lose the probe.
        for word in words.iter_mut().filter(|word| word.starts_with("PYTHONPATH=")) {
            *word += &format!(":{}", order.file(""));
        }
        Ok(format!("export AUTOCODE_PROBE=1 {setting}; {}", words.join(" ")))
    }

    fn read(&self, order: &Order, _: &str) -> Result<Results> {
        records::read(order, true)
    }

    fn can_fork(&self) -> bool {
        true
    }

    fn coverage_tool(&self) -> (&'static str, String) {
        let python = self.words.iter().position(|word| word == "-m").map(|at| self.words[..at].join(" "));
        (
            "coverage.py",
            format!(
                "{} -c 'import importlib.util as u; exit(not u.find_spec(\"coverage\"))'",
                python.unwrap_or("python3".into())
            ),
        )
    }
}
