//! Tables as people save them, and scripts that misbehave.

use super::*;

#[test]
#[ignore = "slow"]
fn a_table_is_read_right_or_refused_with_the_cause() {
    let world = pendulum();
    let read: [&[u8]; 10] = [
        b"pooling,x\nmax,1.5\nsum,\nmean,2.5\n",
        b"day;x\n14.03.2024;1,5\n15.03.2024;\n16.03.2024;2,5\n",
        "x;y\n1\u{a0}200;a\n;b\n-1 196;c\n".as_bytes(),
        b"#,x\n#1,1.5\n#2,#N/A\n#3,2.5\n",
        b"x,y\n1.5,a\n,b\n2.5,c\n",
        b"\xef\xbb\xbfx;y\r\n1,5;a\r\n;b\r\n2,5;c\r\n\r\n",
        b"Results of May, final\n\nx\ty\n 1.5\ta\nNA\tb\n2.5e0\tc",
        b"Results;;\n;;\nx;y;\n1,5;a;\n;b;\n2,5;c;\n",
        b"# made by hand\n\"x\",\"y\"\n\"1,5\",\"a;b\"\n,b\n\"2,5\",c\n",
        b"x\n1.5\nn/a\n2.5\n",
    ];
    let refused: [(&[u8], &str); 15] = [
        (b"name,x\na,1\nb,3\nMean,2\nSD,1.4\n", "line 4 seems to sum up"),
        (b"n count\n10 898\n20 903\n", "parted by spaces"),
        (b"# x,y\n1,2\n3,4\n", "is a comment"),
        (b"x;y\n1.200;a\n980;b\n", "line 2 has 1.200, whose point may mark"),
        (b"Title\nx,,y\n1,2,\n3,4,\n", "line 1 is not a header"),
        (b"x,y\n1,a,\n2,b,\n3,c,\n", "line 2 is taken for the header"),
        (b"x\ty\nr\t1\ta\ns\t2\tb\nt\t3\tc\n", "line 2 is taken for the header"),
        (b"x;y\n1,500;a\n2,250;b\n", "line 2 has 1,500, whose comma may mark"),
        (b"x;y\n1.234,5;a\n2,5;b\n", "Use one decimal mark"),
        (
            b"x,y\n1,a\ninf,b\n2,c\n",
            "line 3 has inf in the column x, which is not a finite",
        ),
        (b"x,y\n1,a\n2x,b\n3,c\n", "line 3 has '2x'"),
        (b"x,y\n1,a\n2,5,b\n3,c\n", "line 3 has 3 cells"),
        (b"1,2\n3,4\n", "is not a header"),
        (b"x,y\n1,caf\xe9\n", "not UTF-8"),
        (b"", "no header"),
    ];
    let tables = read.map(|bytes| (bytes, "")).into_iter().chain(refused);
    let mut calls = Vec::new();
    for (at, (bytes, why)) in tables.enumerate() {
        world.write(&format!("pendulum/t {at}.csv"), bytes);
        let describe = call("science_describe", json!({"path": format!("workflow/t {at}.csv")}));
        calls.push((describe, why));
    }
    let job = assert_call_outcomes(&world, &calls);
    for analysis in &items(&job["analyses"])[..read.len()] {
        let x = &analysis["result"]["columns"]["x"];
        assert_eq!(x["mean"], json!(2.), "{analysis:#}");
        assert_eq!(x["missing"], 1, "{analysis:#}");
    }
}

#[test]
fn a_script_is_bounded_and_one_that_does_not_reproduce_is_marked() {
    let fill = "import time\nfor n in range(40): open(f'{n}', 'wb').write(bytes(10 << 20))\ntime.sleep(60)";
    let job = assert_call_outcomes(
        &pendulum(),
        &[
            (python("import os; result = list(os.urandom(8))"), ""),
            (
                python(
                    "import os, json; os.symlink('/etc/passwd', 'link'); \
                     result = json.load(open(INPUTS / 'outputs/report.json'))",
                ),
                "",
            ),
            (python("result = {'a': [float('nan')]}"), "has nan at /a/0"),
            (python("pass"), "must set `result`"),
            (python("result = len(bytearray(3 << 30))"), "MemoryError"),
            (python(fill), "more than 256 MiB"),
            (python("open('/tmp/elsewhere', 'w')"), "A7 is on record as failed"),
            (
                python("import mmap; result = len(mmap.mmap(-1, 8 << 30))"),
                "Cannot allocate memory",
            ),
            (call("science_evaluate", json!({"analysis": "A1"})), "has reproduced"),
            (
                assess("supports", "It is {{1}}.", json!([analysis_evidence("A1", "/0")])),
                "",
            ),
        ],
    );
    assert_eq!(job["analyses"][0]["labels"], json!(["not_reproduced", "reads_no_data"]));
    assert_eq!(job["analyses"][1]["labels"], json!(["circular"]));
    assert_eq!(job["analyses"][1]["files"], json!([]));
    assert_mentions(&job["claims"][0]["labels"], "not_reproduced");
}

#[test]
#[ignore = "slow"]
fn the_packages_are_set_up_on_first_use() {
    let mut world = pendulum();
    world.env.extend([
        ("PIP_NO_INDEX".into(), "1".into()),
        (
            "PIP_FIND_LINKS".into(),
            format!("{CHECKOUT}/target/tools/science-wheels"),
        ),
    ]);
    let job = assert_call_outcomes(
        &world,
        &[
            (python("import numpy; result = numpy.arange(3)"), ""),
            (python("import numpy; open(numpy.__file__, 'a')"), "Read-only"),
        ],
    );
    assert_eq!(job["analyses"][0]["result"], json!([0, 1, 2]));
}
