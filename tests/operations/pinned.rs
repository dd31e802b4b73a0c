//! Users store results, so their bits may change only on purpose. The other tests hold the device
//! to the interpreter, and this one holds the interpreter to hashes of what it gave before.

use std::collections::BTreeMap;

use kfuse::{DType, Graph, Inputs, Tensor, interpret};
use kfuse_ir::ELEMENTWISE;
use kfuse_ir::generate::{Mix, special_values, tensor};

use crate::common::element;
use crate::{elements, tabulate};

const RECORD: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/snapshots/result_bits.txt");

/// The hash of each function's results on every type, in order. The inputs have one too, which
/// tells a change of the generator from one of the functions.
#[derive(Default)]
struct Hashes(BTreeMap<String, blake3::Hasher>);

impl Hashes {
    fn add(&mut self, name: &str, tensor: &Tensor) {
        let hasher = self.0.entry(name.to_owned()).or_default();
        hasher.update(format!("{}{:?}", tensor.dtype(), tensor.shape()).as_bytes());
        let bits = (0..tensor.len()).map(|i| element(tensor, i).canonical().bits());
        hasher.update(&bits.flat_map(u64::to_le_bytes).collect::<Vec<_>>());
    }

    /// Each call counts toward the function that it begins with.
    fn run(&mut self, inputs: &[(&str, Tensor)], calls: &[String]) {
        let declare =
            |(name, x): &(&str, Tensor)| format!("input {name}: {}{:?}\n", x.dtype(), x.shape());
        let outputs = calls.iter().enumerate().map(|(i, call)| format!("output y{i} = {call}\n"));
        let text: String = inputs.iter().map(declare).chain(outputs).collect();
        let given: Inputs<_> = inputs.iter().map(|(name, x)| (name, x)).collect();
        let results = interpret(&Graph::parse(&text).unwrap(), given).unwrap();
        inputs.iter().for_each(|(_, x)| self.add("(inputs)", x));
        for (call, (_, result)) in calls.iter().zip(results.iter()) {
            self.add(call.split_once('(').unwrap().0, result);
        }
    }

    fn elementwise(&mut self, dtype: DType) {
        let special = special_values(dtype);
        let (pairs, drawn) = (special.len().pow(2), 500);
        let operand = |(name, seed)| {
            let mixes = [Mix::Ordinary, Mix::Wild, Mix::Between(-70, 70)];
            let step = if name == "a" { 1 } else { special.len() + seed - 1 };
            let all: Vec<_> = (0..pairs)
                .map(|i| special[i / step % special.len()])
                .chain(mixes.into_iter().flat_map(|mix| elements(dtype, drawn, mix, seed as u64)))
                .collect();
            (name, tabulate(dtype, &[all.len()], |i| all[i]))
        };
        let mut calls = vec!["where(a == b, a, c)".to_owned()];
        for function in ELEMENTWISE.iter().filter(|function| function.takes.allows(dtype)) {
            let operands = ["a", "b", "c"][..function.arity].join(", ");
            calls.push(format!("{}({operands})", function.names[0]));
        }
        calls.extend(dtype.is_float().then(|| "pow(a, round(b) % 63 - 31)".to_owned()));
        for &other in DType::ALL {
            calls.push(format!("astype(a, {other})"));
            if other.bytes() == dtype.bytes() && ![dtype, other].contains(&DType::Bool) {
                calls.push(format!("bitcast(a, {other})"));
            }
        }
        self.run(&[("a", 0), ("b", 1), ("c", 2)].map(operand), &calls);
    }

    fn reductions(&mut self, dtype: DType) {
        let mut names = vec!["sum", "prod", "max", "min", "argmax", "argmin", "any", "all"];
        names.extend(["count_nonzero", "cumulative_sum", "cumulative_prod"]);
        let mut calls = Vec::new();
        if dtype.is_float() {
            names.extend(["mean", "var", "std", "logsumexp", "softmax", "log_softmax"]);
            names.extend(["layer_norm", "rms_norm"]);
            // Factors whose long product is neither 0 nor infinite.
            calls.extend(
                ["prod", "cumulative_prod"].map(|name| format!("{name}(x / 64 + 1, axis=1)")),
            );
        }
        calls.extend(
            names.iter().flat_map(|name| [0, 1].map(|axis| format!("{name}(x, axis={axis})"))),
        );
        calls.extend((dtype != DType::Bool).then(|| "matmul(x, x.T)".to_owned()));
        // Six blocks, the last with a tail, make an uneven tree.
        for mix in [Mix::Ordinary, Mix::Ties, Mix::Sprinkled] {
            self.run(&[("x", tensor(dtype, &[3, 5200], mix, 1))], &calls);
        }
    }

    fn random_numbers(&mut self, dtype: DType) {
        let names: &[&str] = match dtype {
            _ if dtype.is_float() => &["random_uniform", "random_normal"],
            _ if dtype.is_unsigned() => &["random_bits"],
            _ => return,
        };
        let call = |name| format!("{name}(12345678901234, 7, [500], dtype={dtype})");
        self.run(&[], &names.iter().map(call).collect::<Vec<_>>());
    }
}

#[test]
fn every_function_gives_the_recorded_bits() {
    let mut hashes = Hashes::default();
    for &dtype in DType::ALL {
        hashes.elementwise(dtype);
        hashes.reductions(dtype);
        hashes.random_numbers(dtype);
    }
    let line = |(name, hasher): (_, &blake3::Hasher)| {
        format!("{:.16} {name}\n", hasher.finalize().to_hex())
    };
    let text: String = hashes.0.iter().map(line).collect();
    // Not KFUSE_BLESS, which is set whenever the look of a kernel changes.
    if std::env::var_os("KFUSE_CHANGE_RESULTS").is_some() {
        std::fs::write(RECORD, &text).unwrap();
    }
    let recorded = std::fs::read_to_string(RECORD).unwrap();
    let changed: Vec<&str> = text.lines().filter(|line| !recorded.contains(line)).collect();
    assert!(changed.is_empty(), "new bits, which KFUSE_CHANGE_RESULTS=1 records: {changed:#?}");
    assert_eq!(text.lines().count(), recorded.lines().count(), "a function is gone");
}
