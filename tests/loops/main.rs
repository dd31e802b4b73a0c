//! Loops and branches: how each sample runs, and what stops one. The property tests draw others.

#[path = "../common/mod.rs"]
mod common;
mod language;

use std::path::Path;
use std::time::Duration;

use common::{TARGETS, agree, check, compare, device, options};
use kfuse::stream::Stream;
use kfuse::{
    Destination, ErrorKind, Graph, Interrupt, Plan, Program, Target, TensorView, interpret,
};

/// The text of each `.kf` file beside this one.
fn samples() -> Vec<String> {
    let files = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/loops").read_dir().unwrap();
    let paths = files.map(|file| file.unwrap().path());
    let graphs = paths.filter(|path| path.extension().is_some_and(|end| end == "kf"));
    let texts = Vec::from_iter(graphs.map(|path| std::fs::read_to_string(path).unwrap()));
    assert!(texts.len() > 10);
    texts
}

fn plan(text: &str, sizes: &[(&str, usize)]) -> Plan {
    let graph = Graph::parse(text).unwrap();
    let sizes = &sizes[..graph.sizes().len()];
    Plan::new(&graph, sizes, None, &options(Target::Cpu).cores(4)).unwrap()
}

#[test]
fn samples_equal_the_interpreter() {
    for text in samples() {
        let graph = Graph::parse(&text).unwrap();
        TARGETS.into_iter().for_each(|target| check(&graph, 131, &options(target)));
    }
}

#[test]
fn samples_print_as_text_that_gives_the_same_graph() {
    for text in samples() {
        let graph = Graph::parse(&text).unwrap();
        assert!(Graph::parse(&graph.to_string()).as_ref() == Ok(&graph), "{graph}");
    }
}

#[test]
fn samples_run_where_they_say() {
    for text in samples() {
        let wanted = match text.lines().find_map(|line| line.strip_prefix("# runs: ")).unwrap() {
            "batch" => "take each through all the trips",
            "alone" => "one work-item makes all the trips",
            _ => "the host repeats",
        };
        let report = plan(&text, &[("n", 4096)]).explain().to_string();
        assert!(report.contains(wanted), "{text}\n{report}");
    }
}

const HEAT: &str = "input start: f32[n, n]
    u = start
    for t in range(5):
        u[1:, 1:] = (u[:-1, 1:] + u[1:, :-1]) * 0.5
    end
    output u";

#[test]
fn the_host_runs_trips_that_have_work_for_every_core() {
    let (small, large) = (plan(HEAT, &[("n", 16)]), plan(HEAT, &[("n", 2048)]));
    assert!(small.check_launch_plan().is_ok());
    assert!(large.explain().to_string().contains("the host repeats"));
    assert_eq!(large.check_launch_plan().unwrap_err().kind(), ErrorKind::Unsupported);
    check(&Graph::parse(HEAT).unwrap(), 2048, &options(Target::Cpu));
}

#[test]
fn a_wide_product_stays_in_one_kernel_until_it_is_worth_launches() {
    let is_hosted = |rows: usize| {
        let text = format!(
            "input data: f64[{rows}, 500]; cov = zeros([500, 500], f64)
            for i in range(500):
                cov[i, i:] = data[:, i] @ data[:, i:]
            end
            output cov"
        );
        plan(&text, &[]).explain().to_string().contains("the host repeats")
    };
    assert_eq!([600, 6000].map(is_hosted), [false, true]);
}

/// With a sort in it, the host makes the trips.
fn counting(body: &str) -> Graph {
    let text = format!("input x: f32[4]; y = x\nwhile y[0] != 0:\n y = {body}\nend\noutput y");
    Graph::parse(&text).unwrap()
}

#[test]
fn an_interrupt_stops_a_loop_and_leaves_the_destination() {
    for (target, body) in TARGETS.into_iter().flat_map(|own| [(own, "y + 1"), (own, "sort(y) + 1")])
    {
        let program = Program::new(&counting(body), device(), &options(target)).unwrap();
        let call = |x: f32, interrupt: &Interrupt| {
            let (x, mut y) = ([x; 4], [7.0_f32; 4]);
            let call = program.call().input("x", TensorView::new(&[4], &x).unwrap());
            let call = call.output("y", Destination::new(&[4], &mut y).unwrap());
            (call.interrupt(interrupt).run().err().map(|error| error.kind()), y)
        };
        let interrupt = Interrupt::new();
        assert_eq!(call(-3.0, &interrupt), (None, [0.0; 4]));
        // From a half it never ends. Whenever the interrupt comes, the outcome is the same.
        std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(Duration::from_millis(100));
                interrupt.set();
            });
            assert_eq!(call(0.5, &interrupt), (Some(ErrorKind::Interrupted), [7.0; 4]));
        });
        assert_eq!(call(-3.0, &Interrupt::new()), (None, [0.0; 4]));
    }
}

#[test]
fn a_bad_index_ends_a_loop_and_is_named() {
    let text = "input x: f32[5]; input k: i64[]; y = x; at = k
        while y[0] == y[0]:
            y[at] += 1
            at += 1
        end
        output y";
    let (graph, x) = (Graph::parse(text).unwrap(), [0.0_f32; 5]);
    let inputs = || {
        [("x", TensorView::new(&[5], &x).unwrap()), ("k", TensorView::new(&[], &[2_i64]).unwrap())]
    };
    for target in TARGETS {
        let got = Program::new(&graph, device(), &options(target)).unwrap().run(inputs());
        assert_eq!(agree(&got, &interpret(&graph, inputs())), Ok(()));
        assert!(got.unwrap_err().to_string().contains("index 5"));
    }
}

#[test]
fn a_loop_that_keeps_rows_apart_streams() {
    let graph = Graph::parse(include_str!("newton.kf")).unwrap();
    let a = Vec::from_iter((1..=100).map(|i| i as f32));
    let view =
        |rows: std::ops::Range<usize>| [("a", TensorView::new(&[rows.len()], &a[rows]).unwrap())];
    let (stream, mut parts) =
        (Stream::new(&graph, "n", device(), &options(Target::Cpu)).unwrap(), 0);
    let sink = |part: kfuse::stream::Part| {
        let expected = interpret(&graph, view(part.rows))?;
        assert_eq!(compare("x", &part.outputs["x"], &expected["x"]), Ok(()));
        parts += 1;
        Ok(())
    };
    stream.run(view(0..100), 32, sink).unwrap();
    assert_eq!(parts, 4);
    let along_rows = Graph::parse(include_str!("moving_average.kf")).unwrap();
    assert_eq!(Stream::interpreted(&along_rows, "n").err().unwrap().kind(), ErrorKind::Unsupported);
}
