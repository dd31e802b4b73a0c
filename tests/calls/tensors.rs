//! Sources and destinations in host memory and on the device.

use kfuse::{
    Builder, Call, DType, Destination, DeviceKind, Dim, Event, Graph, Options, Program, Source,
    Target, Tensor, TensorView, interpret,
};
use kfuse_ir::generate::Profile;

use crate::common::{TARGETS, agree, device, options};
use crate::search::Search;
use crate::{assert_refused, counting, floats, program, roll};

#[test]
fn calls_can_move_between_threads() {
    fn sendable<T: Send>() {}
    sendable::<(Call, Source, Destination, Event, Tensor)>();
}

/// Makes a kernel store the address that it reads `x` from, and the one that it writes `y` to.
fn tell(source: &str) -> String {
    let told = "out_y[0] = (ulong)in_x; out_y[1] = (ulong)out_y; return;";
    source.replace("const long points", &format!("{told} const long points"))
}

#[test]
fn a_constant_is_on_the_device_once_for_all_sizes() {
    let (g, x) = (Builder::new(), Tensor::zeros(DType::U64, &[1024]).unwrap());
    let own = x.as_bytes().as_ptr().addr() as u64;
    g.output("y", g.array(x).named("x") + g.constant(Dim::from("n"), DType::U64));
    let program = Program::new(&g.finish().unwrap(), device(), &options(Target::Cpu).tamper(tell));
    let program = program.unwrap();
    let [small, large] = [2, 2000]
        .map(|n| program.call().size("n", n).run().unwrap()["y"].as_slice::<u64>().unwrap()[0]);
    assert_eq!((small, small == own), (large, device().info().kind == DeviceKind::Cpu));
}

#[test]
fn a_cpu_works_on_the_callers_own_memory() {
    let graph = Graph::parse("input x: u64[1024]\noutput y = x + 1").unwrap();
    let program = Program::new(&graph, device(), &options(Target::Cpu).tamper(tell)).unwrap();
    let (x, mut y) = [(); 2].map(|()| Tensor::zeros(DType::U64, &[1024]).unwrap()).into();
    program.call().input("x", &x).output("y", &mut y).run().unwrap();
    let result = program.run([("x", &x)]).unwrap();
    for y in [&y, &result["y"]] {
        let addresses = [&x, y].map(|tensor| tensor.as_bytes().as_ptr().addr() as u64);
        let is_shared = y.as_slice::<u64>().unwrap()[..2] == addresses;
        assert_eq!(is_shared, device().info().kind == DeviceKind::Cpu);
    }
}

#[test]
fn host_and_device_tensors_mix_at_any_alignment() {
    let text =
        "input a: f32[n]\ninput b: f32[n]\noutput y = a + b\noutput z = a < 2\noutput w = -b";
    for target in TARGETS {
        let (program, x) = (program(text, target), counting(&[40]));
        let b = device().upload(&x).unwrap();
        for skip in 0..6 {
            let bytes = [&vec![0; skip], x.as_bytes()].concat();
            let a = TensorView::from_bytes(DType::F32, &[40], &bytes[skip..]).unwrap();
            let (mut y, mut z) = ([-1.0f32; 48], [true; 40]);
            let call = program.call().input("a", a).input("b", &b);
            let call = call.output("y", Destination::new(&[40], &mut y[skip..][..40]).unwrap());
            let call = call.output("z", Destination::new(&[40], &mut z).unwrap());
            let rest = call.run_on_device().unwrap();
            let expected = |i: usize| match i.checked_sub(skip) {
                Some(i @ ..40) => 2.0 * i as f32,
                _ => -1.0,
            };
            assert_eq!((y, z), (std::array::from_fn(expected), std::array::from_fn(|i| i < 2)));
            let [(name, w)] = rest.into_iter().collect::<Vec<_>>().try_into().unwrap();
            assert_eq!((name.as_str(), floats(&w.into_host().unwrap())[39]), ("w", -39.0));
        }
    }
}

#[test]
fn results_outlive_their_program_and_later_calls() {
    let program = program("input x: f32[n]\noutput y = x + 1", Target::Cpu);
    let run = |first: f32| program.run([("x", TensorView::new(&[1], &[first]).unwrap())]).unwrap();
    let results: Vec<_> = (0..5).map(|i| run(i as f32)).collect();
    drop(program);
    let values: Vec<f32> = results.iter().map(|result| floats(&result["y"].clone())[0]).collect();
    assert_eq!(values, [1.0, 2.0, 3.0, 4.0, 5.0]);
}

/// A flat tensor in which `tensor` is a window, with the window's first element and its strides.
/// The seed chooses the order of the axes, their directions, and the gaps.
fn scatter(tensor: &Tensor, mut seed: u64) -> (Tensor, usize, Vec<isize>) {
    let mut roll = |sides| roll(&mut seed, sides);
    let (shape, size) = (tensor.shape(), tensor.dtype().bytes());
    let mut axes: Vec<usize> = (0..shape.len()).rev().collect();
    if !axes.is_empty() && roll(3) == 0 {
        axes.swap(0, roll(shape.len()));
    }
    let (mut strides, mut first, mut length) = (vec![0; shape.len()], roll(4), 1 + roll(3) / 2);
    for axis in axes {
        strides[axis] = length as isize;
        if roll(4) == 0 {
            strides[axis] *= -1;
            first += length * shape[axis].saturating_sub(1);
        }
        length = length * shape[axis] + roll(2) * roll(5);
    }
    let flat = Tensor::from_bytes_with(tensor.dtype(), &[length + 4], |bytes| {
        bytes.fill(0x7f);
        for (mut i, element) in tensor.as_bytes().chunks(size).enumerate() {
            let mut at = first as isize;
            for (&length, stride) in shape.iter().zip(&strides).rev() {
                (at, i) = (at + (i % length) as isize * stride, i / length);
            }
            bytes[at as usize * size..][..size].copy_from_slice(element);
        }
        Ok(())
    });
    (flat.unwrap(), first, strides)
}

fn windows_equal_the_interpreter(name: &'static str, count: usize, options: &Options) {
    Search { name, profile: Profile::Structure, count }.check_on_device(|case, seed| {
        let tensors = case.tensors();
        let windows: Vec<_> = (seed..).zip(&tensors).map(|(seed, x)| scatter(x, seed)).collect();
        let uploaded: Vec<_> = windows.iter().map(|w| device().upload(&w.0).unwrap()).collect();
        let program = Program::new(&case.graph, device(), options).unwrap();
        let mut call =
            case.sizes.iter().fold(program.call(), |call, &(name, n)| call.size(name, n));
        for (i, (port, (flat, first, strides))) in
            case.graph.inputs().iter().zip(&windows).enumerate()
        {
            let whole: Source = if seed % 2 == 0 { flat.into() } else { (&uploaded[i]).into() };
            call =
                call.input(port.name(), whole.window(*first, tensors[i].shape(), strides).unwrap());
        }
        agree(&call.run(), &interpret(&case.graph, case.inputs(&tensors)))
    });
}

#[test]
fn random_windows_equal_the_interpreter() {
    windows_equal_the_interpreter("windows", 12, &options(Target::Cpu));
}

#[test]
fn random_windows_equal_the_interpreter_for_a_gpu() {
    windows_equal_the_interpreter("windows_for_a_gpu", 8, &options(Target::Gpu));
}

#[test]
fn windows_may_repeat_elements_and_share_a_build() {
    for target in TARGETS {
        let (program, x) = (program("input x: f32[2, 3]\noutput y = x", target), counting(&[40]));
        let read = |first, strides: [isize; 2]| {
            // SAFETY: each of these windows lies in `x`.
            let source = unsafe {
                Source::from_raw(DType::F32, floats(&x)[first..].as_ptr().cast(), &[2, 3], &strides)
            };
            floats(&program.call().input("x", source.unwrap()).run().unwrap()["y"]).to_vec()
        };
        assert_eq!(read(1, [4, 1]), [1.0, 2.0, 3.0, 5.0, 6.0, 7.0]);
        let builds = program.builds();
        assert_eq!(read(2, [5, 1]), [2.0, 3.0, 4.0, 7.0, 8.0, 9.0]);
        assert_eq!(program.builds(), builds);
        assert_eq!(read(2, [1, 1]), [2.0, 3.0, 4.0, 3.0, 4.0, 5.0]);
        assert_eq!(read(30, [0, -15]), [30.0, 15.0, 0.0, 30.0, 15.0, 0.0]);
        assert_eq!(read(7, [0, 0]), [7.0; 6]);
    }
}

#[test]
fn a_window_stays_inside_its_tensor() {
    let x = counting(&[10]);
    let x = Source::from(&x);
    assert!(x.window(9, &[4], &[-3]).is_ok() && x.window(99, &[0], &[1]).is_ok());
    for (first, length, stride) in [(8, 4, -3), (1, 4, 3), (10, 1, 0), (usize::MAX, 1, 1)] {
        assert_refused(x.window(first, &[length], &[stride]), "reaches outside f32[10]");
    }
    assert_refused(x.window(0, &[3], &[isize::MIN]), "too far");
    assert_refused(x.window(0, &[3], &[]), "differ in length");
    assert_refused(x.window(0, &[3], &[2]).unwrap().window(0, &[], &[]), "from a dense tensor");
}

#[test]
fn mistakes_in_a_call_are_named_and_build_nothing() {
    let program = program("input x: f32[n]\noutput y = x\noutput z = -x", Target::Cpu);
    let (x, mut y, mut z) = (counting(&[3]), counting(&[4]), counting(&[3]));
    let call = || program.call().input("x", &x);
    assert_refused(program.call().run(), "missing input `x`");
    assert_refused(call().input("x", &x).run(), "`x` is given twice");
    assert_refused(call().replace("x", "y", &mut z).run(), "`x` is given twice");
    assert_refused(call().input("xx", &x).run(), "no input `xx`; did you mean `x`?");
    assert_refused(call().size("nn", 1).run(), "no size `nn`; did you mean `n`?");
    assert_refused(call().size("n", 2).run(), "has shape [3], not [n] with n = 2");
    assert_refused(call().output("zz", &mut y).run(), "no output `zz`; did you mean `z`?");
    assert_refused(call().output("y", &mut y).run(), "is f32[3], but its destination is f32[4]");
    assert_refused(call().output("y", &mut y).output("y", &mut z).run(), "two destinations");
    assert_refused(program.plan(&[("nn", 1)]), "did you mean `n`?");
    assert_refused(call().enqueue(&[]), "`x` is in host memory");
    assert_refused(program.call().input("x", Source::new(&[1], &[1u8]).unwrap()).run(), "holds u8");
    assert_refused(Destination::new(&[2], &mut [0u8]), "holds 2 elements, but 1 were given");
    assert_eq!((program.builds(), floats(&y)), (0, floats(&counting(&[4]))));
}

#[test]
fn an_output_may_have_an_inputs_bytes_but_not_some_of_them() {
    let text = "input a: f32[4]\ninput b: f32[4]\noutput y = flip(a) + b\noutput z = -b";
    let program = program(text, Target::Cpu);
    let run = |[a, b, y, z]: [usize; 4]| {
        let mut memory = counting(&[16]);
        let start = memory.as_mut_ptr();
        // SAFETY: each tensor lies in `memory`, which nothing else touches during the call.
        let result = unsafe {
            let read = |at: usize| Source::from_raw(DType::F32, start.add(4 * at), &[4], &[1]);
            let write = |at: usize| Destination::from_raw(DType::F32, start.add(4 * at), &[4]);
            let call = program.call().input("a", read(a)?).input("b", read(b)?);
            call.output("y", write(y)?).output("z", write(z)?).run()
        };
        result.map(|_| floats(&memory)[..8].to_vec())
    };
    assert_eq!(run([0, 4, 0, 4]).unwrap(), [7.0, 7.0, 7.0, 7.0, -4.0, -5.0, -6.0, -7.0]);
    assert_eq!(run([0, 4, 4, 0]).unwrap(), [-4.0, -5.0, -6.0, -7.0, 7.0, 7.0, 7.0, 7.0]);
    assert_eq!(run([8, 9, 0, 4]).unwrap()[..4], [20.0; 4]);
    assert_refused(run([0, 4, 1, 12]), "input `a` and output `y` overlap");
    assert_refused(run([0, 7, 12, 4]), "output `z` and input `b` overlap");
    assert_refused(run([0, 0, 8, 11]), "output `y` and output `z` overlap");
    assert_refused(run([0, 4, 0, 0]), "output `y` and output `z` overlap");
    assert_refused(run([0, 0, 0, 8]), "input `a` and output `y` overlap");
}
