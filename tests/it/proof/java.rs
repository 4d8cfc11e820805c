//! What Maven and Gradle bring beyond the changes that every runner is given: modules, wrappers, older frameworks,
//! inherited tests and reports that an earlier run has left.

use super::*;

/// Moves the project into the module `core`, and adds a module `app` that depends on it and has a test of JUnit 4.
const TWO_MODULES: &str = r#"
mkdir -p core app/src/test/java/app && git mv src core
cat > app/src/test/java/app/AppTest.java <<'END'
package app;

public class AppTest {
    @org.junit.Test
    public void triples() {
        org.junit.Assert.assertEquals(6, calc.Calc.twice(2) + 2);
    }
}
END
"#;

const MAVEN_MODULES: &str = r#"
cp pom.xml core
sed -e 's|>calc<|>app<|; s|org.junit.jupiter|junit|; s|junit-jupiter|junit|; s|debian|4.x|' \
    -e 's|<dependencies>|&<dependency><groupId>test.example</groupId><artifactId>calc</artifactId><version>1</version></dependency>|' \
    pom.xml > app/pom.xml
sed -i 's|>calc<|>all<|; s|<properties>|<packaging>pom</packaging><modules><module>core</module><module>app</module></modules>&|' pom.xml
"#;

const GRADLE_MODULES: &str = r#"
mv build.gradle core
sed "s|org.junit.jupiter:junit-jupiter:debian'|junit:junit:4.x'; implementation project(':core')|; /useJUnitPlatform/d" \
    core/build.gradle > app/build.gradle
echo "include 'core', 'app'" >> settings.gradle
"#;

/// Returns a project of two modules whose wrapper, which cannot be executed, calls the installed tool by its path.
fn with_two_modules(tool: &str, modules: &str, [program, wrapper]: [&str; 2]) -> (Project, World) {
    let project = Project::named(tool);
    let world = project.world();
    let installed = world.path("bin").join(program).canonicalize().unwrap();
    world.write(wrapper, format!("#!/bin/sh\nexec '{}' \"$@\"\n", installed.display()));
    world.sh(&format!("{TWO_MODULES}{modules}"));
    world.commit();
    (project, world)
}

fn assert_both_modules_are_tested(project: &Project, world: &World, command: &str) {
    world.sh(&project.script("cd core; fix; check; spoil"));
    let report = verify(world, &["--no-mutation"]);
    assert_eq!(report["commands"], json!([command]), "{report}");
    assert_eq!(tests_with_result(&report, "proven"), ["calc.AddTest.adds"], "{report}");
    assert_mentions(&report["reasons"], "calc.OldTest.doubles");
    assert_mentions(&report["reasons"], "app.AppTest.triples");
}

#[test]
#[ignore = "slow"]
fn through_mavens_wrapper_a_module_is_tested_though_the_one_that_it_needs_has_failed() {
    let (project, world) = with_two_modules("maven", MAVEN_MODULES, ["mvn", "mvnw"]);
    assert_both_modules_are_tested(&project, &world, "sh ./mvnw --batch-mode test");
}

#[test]
#[ignore = "slow"]
fn through_gradles_wrapper_each_project_is_tested_though_another_has_failed() {
    let (project, world) = with_two_modules("gradle", GRADLE_MODULES, ["gradle", "gradlew"]);
    assert_both_modules_are_tested(&project, &world, "sh ./gradlew --no-daemon test");
}

#[test]
#[ignore = "slow"]
fn an_inherited_test_with_rows_is_proven_beside_an_old_one_and_its_gap_is_a_surviving_mutant() {
    let world = Project::named("maven").world();
    let parent = |members: &str| format!("package calc;\n\nabstract class Contract {{\n{members}}}\n");
    world.write("src/test/java/calc/Contract.java", parent(""));
    world.sh("sed -i 's/class OldTest/& extends Contract/' src/test/java/calc/OldTest.java");
    world.commit();
    let test = "@org.junit.jupiter.params.ParameterizedTest\n\
                @org.junit.jupiter.params.provider.ValueSource(ints = {1, 2})\n\
                void keeps(int a) {\norg.junit.jupiter.api.Assertions.assertEquals(a, Calc.atLeastZero(a));\n}\n";
    world.write("src/test/java/calc/Contract.java", parent(test));
    world.sh(r"sed -i '$i static int atLeastZero(int a) {\nreturn Math.max(a, 0);\n}' src/main/java/calc/Calc.java");
    let report = verify(&world, &[]);
    assert_eq!(report["verdict"], "PASS", "{report}");
    let proven = ["calc.OldTest.keeps[1]", "calc.OldTest.keeps[2]"];
    assert_eq!(tests_with_result(&report, "proven"), proven);
    assert_mentions(&report["tests"], "cannot find symbol method atLeastZero(int)");
    assert_eq!(texts_under(&report["mutation_check"]["survived"], "change"), ["0 to 1"]);
    assert_mentions(&report["notes"], "Java code is not probed");
    assert!(!report["notes"].to_string().contains("planted"), "{report}");
}

#[test]
#[ignore = "slow"]
fn a_report_that_an_earlier_run_has_left_is_no_result() {
    let world = Project::named("maven").changed("fix; check; spoil; git rm -q $old");
    let report = "<testsuite name='calc.OldTest'><testcase classname='calc.OldTest' name='doubles'/></testsuite>";
    world.write("old/surefire-reports/TEST-calc.OldTest.xml", report);
    let report = verify(&world, &["--no-mutation"]);
    assert_eq!(report["counts"]["candidate"]["passed"], 1, "{report}");
    assert_mentions(&report["reasons"], "calc.OldTest.doubles is no longer in the suite");
}

#[test]
#[ignore = "slow"]
fn a_test_of_testng_is_proven() {
    let project = Project::named("maven");
    let world = project.world();
    world.sh(&project.script(
        "sed -i 's/org.junit.jupiter/org.testng/; s/junit-jupiter/testng/' pom.xml\n\
         sed -i 's/junit.jupiter.api.Assertions/testng.Assert/; s/junit.jupiter.api/testng.annotations/' $old\n\
         sed -i '/DisplayName/d; s/^class/public &/; s/void/public &/' $old",
    ));
    world.commit();
    world.sh(&project.script("fix; check"));
    let report = verify(&world, &["--no-mutation"]);
    assert_eq!(report["verdict"], "PASS", "{report}");
    assert_eq!(tests_with_result(&report, "proven"), ["calc.AddTest.adds"]);
}
