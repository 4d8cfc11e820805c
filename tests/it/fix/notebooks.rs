//! Ruff's fixes within the cells of a notebook.

use super::*;

fn notebook(sources: &[Value]) -> Value {
    let code =
        |source| json!({"cell_type": "code", "execution_count": 1, "metadata": {}, "outputs": [], "source": source});
    let mut cells = vec![json!({"cell_type": "markdown", "metadata": {}, "source": ["import os"]})];
    cells.extend(sources.iter().map(code));
    json!({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4})
}

#[test]
fn a_notebook_is_fixed_in_its_cells_and_keeps_every_other_byte() {
    let before = notebook(&[
        json!(["import sys\n", "import re\n", "import json\n", "import os"]),
        json!([]),
        json!("x = \"😀\" + f\"a\\n\"\ny = f'b', sys, json"),
    ]);
    let after = notebook(&[
        json!(["import json\n", "import sys"]),
        json!([]),
        json!("x = \"😀\" + \"a\\n\"\ny = 'b', sys, json"),
    ]);
    let as_saved: [fn(&Value) -> String; 3] = [
        |book| format!("{book:#}\n"),
        |book| format!("{book:#}\n").replace('\n', "\r\n"),
        |book| format!("{book}\n").replace('😀', "\\ud83d\\ude00"),
    ];
    for save in as_saved {
        let world = project(
            &[],
            &[("ruff.toml", "lint.select = ['F', 'I']\n"), ("a.ipynb", &save(&before))],
        );
        assert_eq!(
            read_fixed_file(&fix(&world, &RUFF, "satisfied"), "a.ipynb"),
            save(&after)
        );
    }
}

#[test]
fn a_fix_that_does_not_name_its_cell_is_not_made() {
    let book = format!("{:#}\n", notebook(&[json!(["import os\n", "x = 1"])]));
    let world = project(&[], &[("a.ipynb", &book)]);
    let flags = ["--sarif-command", "ruff check --no-cache --output-format sarif"];
    assert_eq!(verdicts(&fix(&world, &flags, "manual_work_only")), "");
}
