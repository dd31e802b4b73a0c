//! Many threads on one program.

use std::sync::Barrier;

use kfuse::{Graph, Outputs, Tensor, interpret};

use crate::common::{TARGETS, agree, device};
use crate::{counting, program};

#[test]
fn sixteen_threads_share_a_program_from_its_first_call() {
    let text = "input x: f32[n, 3]\ninput i: i64[]\noutput y = x - sum(x, axis=0) * x[i]";
    let graph = Graph::parse(text).unwrap();
    for target in TARGETS {
        let (program, start) = (program(text, target), Barrier::new(16));
        let work = |thread: usize| {
            start.wait();
            for turn in 0..24 {
                // Together they have more shapes than a program remembers.
                let n = 256 + 24 * thread + turn;
                // An index out of range is the concern of its own call alone.
                let index = if turn % 6 == 4 { n } else { thread };
                let (x, i) = (counting(&[n, 3]), Tensor::new(&[], &[index as i64]).unwrap());
                let got = match turn % 2 {
                    0 => program.run([("x", &x), ("i", &i)]),
                    _ => {
                        let [x, i] = [&x, &i].map(|tensor| device().upload(tensor).unwrap());
                        let call = program.call().input("x", &x).input("i", &i);
                        let outputs = call.enqueue(&[]).unwrap().outputs.into_iter();
                        outputs
                            .map(|(name, y)| Ok((name, y.into_host()?)))
                            .collect::<Result<Outputs, _>>()
                    }
                };
                agree(&got, &interpret(&graph, [("x", &x), ("i", &i)])).unwrap();
            }
        };
        std::thread::scope(|scope| {
            (0..16).for_each(|thread| _ = scope.spawn(move || work(thread)))
        });
        assert_eq!(program.builds(), 1);
    }
}
