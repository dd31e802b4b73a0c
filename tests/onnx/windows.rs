//! Convolutions, pools and resizing, in what ONNX's node tests leave out.

use kfuse::Target;

use crate::common::{check, options};
use crate::models::{open, table};

#[test]
fn convolutions_have_onnxs_padding() {
    table(
        "r = Conv x y z pads=[1,0] | [[[1.0, 2, 3]]] | [[[10.0, 1]]] | [0.5] => f32[1, 1, 3] 1.5 12.5 23.5
         r = Conv x y auto_pad=SAME_UPPER strides=[2] | [[[1.0, 2, 3]]] | [[[10.0, 1]]] => f32[1, 1, 2] 12.0 30.0
         r = Conv x y auto_pad=SAME_LOWER strides=[2] | [[[1.0, 2, 3]]] | [[[10.0, 1]]] => f32[1, 1, 2] 1.0 23.0
         r = Conv x [[[10.0,1]]] auto_pad=SAME_UPPER strides=[4] | [[[1.0, 2, 3]]] => f32[1, 1, 1] 12.0
         r = Conv x y group=2 | [[[1.0], [2]]] | [[[3.0]], [[4]]] => f32[1, 2, 1] 3.0 8.0
         r = Conv x y z | f16([[[2048, 1]]]) | f16([[[1, 1]]]) | f16([1]) => f16[1, 1, 1] 2050.0
         r = ConvTranspose x y strides=[2] auto_pad=SAME_LOWER | [[[1.0, 2]]] | [[[1.0, 10, 100]]] => f32[1, 1, 4] 10.0 102.0 20.0 200.0
         r = ConvTranspose x y z strides=[2] output_shape=[4] | [[[1.0, 2]]] | [[[3.0]]] | [0.5] => f32[1, 1, 4] 3.5 0.5 6.5 0.5",
    );
}

#[test]
fn pools_tell_elements_from_padding() {
    table(
        "a,b = MaxPool x kernel_shape=[2] pads=[1,1] | u8([[[0, 0]], [[3, 3]]]) => u8[2, 1, 3] 0 0 0 3 3 3, i64[2, 1, 3] 0 0 1 2 2 3
         a,b = MaxPool x kernel_shape=[3] | [[[1, nan, 2, 0, -1]]] => f32[1, 1, 3] nan nan 2.0, i64[1, 1, 3] 1 1 2
         a,b = MaxPool x kernel_shape=[1,1] storage_order=1 | zeros([1, 2, 2, 2], i8)[:, :, :, :1] => i8[1, 2, 2, 1] 0 0 0 0, i64[1, 2, 2, 1] 0 1 2 3
         a,b = MaxPool x kernel_shape=[1,2] storage_order=1 | [[[[1.0, 2, 3], [6, 5, 4]]]] => f32[1, 1, 2, 2] 2.0 3.0 6.0 5.0, i64[1, 1, 2, 2] 2 4 1 3
         r = AveragePool x kernel_shape=[3] strides=[2] ceil_mode=1 count_include_pad=1 | full([1, 1, 6], 3.0) => f32[1, 1, 3] 3.0 3.0 3.0
         r = AveragePool x kernel_shape=[3] strides=[2] ceil_mode=1 count_include_pad=1 dilations=[2] | full([1, 1, 6], 3.0) => f32[1, 1, 2] 3.0 2.0
         r = LpPool x kernel_shape=[2] pads=[1,0] | [[[-3.0, 4]]] => f32[1, 1, 2] 3.0 5.0",
    );
}

#[test]
fn resizing_places_results_exactly() {
    table(
        "r = Resize x _ [0.7] coordinate_transformation_mode=asymmetric nearest_mode=floor | arange(10) => i64[7] 0 1 2 4 5 7 8
         r = Resize x _ [3.0] | [true, false] => bool[6] true true true false false false
         r = Resize x _ [2.0] mode=linear | u8([0, 255]) => u8[4] 0 64 191 255
         r = Resize x _ [2.0] mode=cubic | u8([0, 0, 255, 255]) => u8[8] 0 0 0 58 197 255 255 255
         r = Resize x _ _ [1] mode=linear coordinate_transformation_mode=align_corners | [5.0, 7] => f32[1] 5.0
         r = Resize x _ _ [0] mode=linear | [5.0, 7] => f32[0]
         r = Resize x [0.5,1.5] _ [3] mode=linear coordinate_transformation_mode=tf_crop_and_resize extrapolation_value=9.0 | [0.0, 2] => f32[3] 1.0 2.0 9.0
         opset 11; weight none zeros([0]); r = Resize x none none [3] coordinate_transformation_mode=tf_half_pixel_for_nn nearest_mode=floor | [1, 2] => i64[3] 1 2 2
         opset 10; r = Resize x [2.0] mode=linear | [1.0, 2] => f32[4] 1.0 1.5 2.0 2.0
         opset 9; r = Upsample x [1.5] | [1, 2] => i64[3] 1 1 2",
    );
}

#[test]
fn what_does_not_fit_is_named() {
    table(
        "r = Conv x y | ones([1, 4, 5]) | ones([2, 3, 1]) => Conv node `r`: `x` (f32[1, 4, 5]) must have 3 channels for the weights `y` (f32[2, 3, 1]), with `group` 1
         r = Conv x y group=2 | ones([1, 4, 5]) | ones([3, 2, 1]) => Conv node `r`: the weights `y` (f32[3, 2, 1]) do not divide into 2 groups
         r = Conv x y | ones([1, 1, 2]) | ones([1, 1, 3]) => Conv node `r`: conv of `x` (f32[1, 1, 2]) by `y` (f32[1, 1, 3]): a window of 3 does not fit axis 2
         r = Conv x y kernel_shape=[2] | ones([1, 1, 5]) | ones([1, 1, 3]) => Conv node `r`: `y` (f32[1, 1, 3]) must have the shape [1, 1, 2]
         r = Conv x y z | ones([1, 1, 5]) | ones([2, 1, 3]) | ones([3]) => Conv node `r`: `z` (f32[3]) must have the shape [2]
         r = Conv x x | ones([1, 1]) => Conv node `r`: `x` (f32[1, 1]) needs a batch, channels and a spatial axis
         r = Conv x x strides=[0] auto_pad=SAME_UPPER | ones([1, 1, 1]) => Conv node `r`: attribute `strides` cannot hold 0
         r = Conv x x pads=[1] | ones([1, 1, 1]) => Conv node `r`: attribute `pads` has 1 entries, and `x` (f32[1, 1, 1]) needs 2
         r = ConvTranspose x y | ones([1, 2, 5]) | ones([3, 1, 1]) => ConvTranspose node `r`: `x` (f32[1, 2, 5]) must have 3 channels for the weights `y` (f32[3, 1, 1])
         r = MaxPool x | ones([1, 1, 5]) => MaxPool node `r`: attribute `kernel_shape` is missing
         r = AveragePool x kernel_shape=[6] | ones([1, 1, 5]) => AveragePool node `r`: avg_pool of `x` (f32[1, 1, 5]) by a window [6]: a window of 6 does not fit axis 2
         r = Resize x | ones([2]) => Resize node `r`: it needs either scales or sizes
         r = Resize x _ [0.0] | ones([2]) => Resize node `r`: a scale must be from 2^-24 to 2^24, and one is 0
         r = Resize x _ [1.0,2] | ones([2]) => Resize node `r`: `[1.0,2]` (f32[2]) must have the shape [1]
         r = Resize x _ _ [-1] | ones([2]) => Resize node `r`: the result cannot have the sizes [-1]
         r = Resize x _ _ [2] | ones([0]) => Resize node `r`: take has nothing to take from an empty axis",
    );
}

#[test]
fn one_graph_serves_all_sizes_of_an_image() {
    let model = open(
        "input x f32 n 3 h w; weight a sin(arange(108.0)).reshape(4, 3, 3, 3); weight b cos(arange(32.0)).reshape(4, 2, 2, 2)
         c = Conv x a auto_pad=SAME_UPPER strides=[2,1]; p = MaxPool c kernel_shape=[2,2] strides=[2,2] ceil_mode=1
         t = ConvTranspose p b strides=[2,2]; twice = Resize t _ [1.0,1,2,2]
         s = Shape x start=2; r = Resize twice _ _ s axes=[2,3] mode=cubic",
    );
    let graph = model.graph().unwrap();
    assert_eq!(format!("{:?}", graph.outputs()[0].shape()), "[n, 2, h, w]");
    check(&graph, 7, &options(Target::Cpu));
}
