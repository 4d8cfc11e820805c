//! Projects that need a server are proven as they are, with nothing but its name.

use regex_lite::Regex;

use super::*;

const UNITTEST: [&str; 2] = ["--test-command", "python -m unittest discover -v -s tests"];
const STORE: &str = "import subprocess

def ask(sql):
    command = ['psql', '-XAtq', 'postgres://clerk:secret@localhost:5432/shop', '-c', sql]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise OSError(done.stderr)
    return done.stdout.strip()

def total(prices):
    return int(ask(f'select max(price) from unnest(array{prices}) price'))
";
const TESTS: &str = "import unittest, store

class Store(unittest.TestCase):
    def test_one(self):
        self.assertEqual(store.total([4]), 4)
";

fn python_world() -> World {
    let world = World::sealed().with_servers();
    symlink(std::fs::canonicalize(PYTHON).unwrap(), world.path("bin/python")).unwrap();
    world.write(".gitignore", "__pycache__\n");
    world
}

#[test]
#[ignore = "slow"]
fn a_suite_with_a_hard_coded_address_is_offered_the_service_and_is_proven_with_it() {
    in_pid_namespace(|| {
        let world = python_world();
        world
            .write("store.py", STORE)
            .write("tests/test_store.py", TESTS)
            .commit();
        let new_test = "\n    def test_two(self):\n        self.assertEqual(store.total([4, 5]), 9)\n";
        world
            .write("store.py", STORE.replace("max(", "sum("))
            .write("tests/test_store.py", TESTS.to_owned() + new_test);
        let without = world.verify_json(&UNITTEST);
        assert_mentions(&without["reasons"], "To provide it: --service postgres");

        let report = world.verify_json(&[&UNITTEST[..], &["--service", "postgres", "--no-mutation"]].concat());
        assert_eq!(report["verdict"], "PASS", "{report:#}");
        assert_eq!(report["preexisting_failures"], json!([]));
    });
}

#[test]
#[ignore = "slow"]
fn a_database_that_no_file_names_plainly_is_offered_by_its_url() {
    let world = python_world();
    let store = STORE.replace("'postgres://clerk:secret@localhost:5432/shop'", "'sh' + 'op'");
    world
        .write("store.py", store)
        .write("tests/test_store.py", TESTS)
        .commit();
    world.write("notes.txt", "A change.\n");
    let url = "postgres://localhost:5432/shop";
    let verify = |service| world.verify_json(&[&UNITTEST[..], &["--preserve", "--service", service]].concat());
    assert_mentions(&verify("postgres")["reasons"], &format!("--service {url}"));
    assert_eq!(verify(url)["verdict"], "PASS");
}

#[test]
fn the_names_and_ports_of_a_compose_file_are_served() {
    let world = World::sealed().with_servers();
    let compose = "services:\n  db:\n    image: postgres:16\n    ports: ['5433:5432']\n    environment:\n      \
                   POSTGRES_USER: clerk\n      POSTGRES_DB: my-shop\n  cache:\n    image: redis\n    ports: ['6380:6379']\n";
    world.write("compose.yaml", compose.replace('\n', "\r\n")).commit();
    let check = "[ \"$(psql -XAt -p 5433 -c 'select user, current_catalog')\" = 'clerk|my-shop' ] && \
                 psql -X -c '' postgres://postgres:any@localhost:5432/postgres && redis-cli -p 6380 ping";
    world.run_checks(&[check], &BOTH).exits(0);
}

#[test]
fn init_sets_the_services_of_ci_and_only_suggests_those_of_a_compose_file() {
    let world = World::new();
    let init = || world.autocode(&["init", "--dry-run", "--json"]).exits(0).json();
    assert!(!text(&init()["text"]).contains("service"));
    let compose = "\u{feff}services:\r\n  app: {build: .}\r\n  cache: {image: 'valkey/valkey:8'}\r\n  ui: {image: redis-commander}\r\n";
    world
        .write("deploy/docker-compose.yml", compose)
        .write("compose.yaml", "services: [");
    assert_mentions(&init()["text"], "\n# service = [\"redis\"]\n");

    world.write(
        ".gitlab-ci.yml",
        "services: [{name: 'redis:7'}]\nunit: {script: make}\n",
    );
    assert_eq!(init()["settings"]["service"], json!(["redis"]));
    let workflow =
        "jobs:\n  test:\n    services:\n      db: {image: 'postgres:${{ matrix.pg }}'}\n    steps: [run: make]\n";
    world.write(".github/workflows/ci.yml", workflow);
    world.autocode(&["init"]).exits(0).says("Services postgres, redis.");
    world.run(&["--yes"]).exits(2).says("redis is not installed");
}

#[test]
#[ignore = "slow"]
fn a_mutant_of_the_service_itself_is_tried_in_a_new_server_and_may_crash_it() {
    let world = python_world();
    let server = "import socket
def count_of(text):
    return len(text)
assert count_of('') == 0
listener = socket.create_server(('127.0.0.1', 8000))
while True:
    with listener.accept()[0] as client:
        if text := client.recv(99):
            client.send(b'%d' % count_of(text))
";
    let test = "import socket, unittest
class Server(unittest.TestCase):
    def test_counts_twice(self):
        with socket.create_connection(('localhost', 8000)) as server:
            server.send(b'abc')
            self.assertEqual(server.recv(9), b'6')
";
    world.write("server.py", server).write("tests/__init__.py", "").commit();
    world
        .write("server.py", server.replace("len(text)", "len(text) * 2"))
        .write("tests/test_server.py", test);
    let report = world.verify_json(&[&UNITTEST[..], &["--service", "8000=python server.py"]].concat());
    assert_eq!(report["verdict"], "PASS", "{report:#}");
    assert_eq!(report["mutation_check"]["survived"], json!([]));
    assert_ne!(report["mutation_check"]["caught"], 0);

    // This one stops working for good when it first meets a mutant, which is then not what the tests have caught.
    let state = world.path("service state");
    std::fs::create_dir(&state).unwrap();
    let state = state.to_str().unwrap();
    let service = format!(
        "8000=grep -q 'text) . 3' server.py && touch '{state}/gone'; test ! -e '{state}/gone' && python server.py"
    );
    let report = world.verify_json(&[&UNITTEST[..], &["--service", &service, "--allow-write", state]].concat());
    assert_eq!(report["verdict"], "UNVERIFIED", "{report:#}");
    assert_mentions(&report["reasons"], "The service");
}

#[test]
#[ignore = "slow"]
fn a_django_project_passes_the_same_tests_inside_as_outside_and_its_fix_is_proven() {
    in_pid_namespace(|| {
        let mut world = World::sealed().with_servers();
        let path = format!(
            "{CHECKOUT}/target/tools/django/venv/bin:{}",
            world.path("bin").display()
        );
        world.env.push(("PATH".into(), path));
        world.sh(&format!(
            "git rm -qr . && cp -r '{CHECKOUT}/tests/fixtures/django_shop/.' ."
        ));
        world.commit();
        let suite = "python manage.py test -v 2";
        let results_in = |output: &str| {
            let result = Regex::new(r"(?m)^test_\w+ .* ok$|^Ran \d+ tests").unwrap();
            Vec::from_iter(result.find_iter(output).map(|found| found.as_str().to_owned()))
        };

        // The server outside is set up as a person would, by another user than root.
        let as_a_user = "PATH=$(ls -d /usr/lib/postgresql/*/bin | tail -n 1):$PATH:/usr/bin; alias user='unshare --map-user=65534'\n";
        let outside = world.typed(&format!(
            "{as_a_user} user initdb -D $WORLD/data -U clerk -A trust >&2 && user pg_ctl -D $WORLD/data -l $WORLD/log -o \"-k $WORLD\" start >&2 &&
             {suite} 2>&1; user pg_ctl -D $WORLD/data stop >&2"
        ));
        let outside = results_in(&outside.exits(0).stdout);
        assert_eq!(outside.len(), 4, "{outside:?}");
        let logged = format!("{suite} > $WORLD/stage/inside 2>&1");
        world.run_checks(&[&logged], &["--service", "postgres"]).exits(0);
        assert_eq!(results_in(&world.read("../stage/inside")), outside);

        let new_test = "
    def test_does_not_sell_what_it_lacks(self):
        Item.objects.create(name='tea', stock=0)
        Item.objects.create(name='ice', stock=1)
        self.assertEqual([item.name for item in on_sale()], ['ice'])
";
        world.write("shop/tests.py", world.read("shop/tests.py") + new_test);
        world.sh("sed -i s/stock__gte/stock__gt/ shop/models.py");
        let flags = ["--service", "postgres", "--test-command", suite];
        let report = world.verify_json(&flags);
        assert_eq!(report["verdict"], "PASS", "{report:#}");
        assert_eq!(report["preexisting_failures"], json!([]));

        world.sh("sed -i 's/=.tag.)/=[])/' shop/models.py");
        assert_eq!(
            world.verify_json(&flags)["regressions"],
            json!(["shop.tests.Tags.test_finds_by_tag"])
        );
    });
}
