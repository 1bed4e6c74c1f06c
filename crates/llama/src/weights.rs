//! Tensors from safetensors files, as 32-bit floats.

use std::{collections::HashMap, error::Error, path::Path, path::PathBuf};

use half::{bf16, f16};
use ndarray::{Array, ArrayD, Dimension, IntoDimension};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};

pub(crate) struct Weights(HashMap<String, ArrayD<f32>>);

impl Weights {
    pub(crate) fn read(files: &[PathBuf]) -> Result<Self, String> {
        let mut weights = Self(HashMap::new());
        for file in files {
            weights.add(file).map_err(|cause| format!("{}: {cause}", file.display()))?;
        }
        Ok(weights)
    }

    fn add(&mut self, file: &Path) -> Result<(), Box<dyn Error>> {
        let bytes = std::fs::read(file)?;
        let tensors = SafeTensors::deserialize(&bytes)?;
        for (name, tensor) in tensors.iter() {
            let Some(name) = name.strip_suffix(".weight") else { continue };
            self.0.insert(name.into(), ArrayD::from_shape_vec(tensor.shape(), floats(&tensor)?)?);
        }
        Ok(())
    }

    /// The weight of the named module, which must have this shape.
    pub(crate) fn take<S: IntoDimension>(
        &mut self,
        name: &str,
        shape: S,
    ) -> Result<Array<f32, S::Dim>, String> {
        let tensor = self.0.remove(name).ok_or_else(|| format!("it has no {name}.weight"))?;
        let (found, wanted) = (tensor.shape().to_vec(), shape.into_dimension());
        let tensor = tensor.into_dimensionality().ok().filter(|it| it.raw_dim() == wanted);
        tensor.ok_or_else(|| {
            let wanted = wanted.into_pattern();
            format!("shape mismatch: {name}.weight is {found:?}, and config.json says {wanted:?}")
        })
    }
}

fn floats(tensor: &TensorView<'_>) -> Result<Vec<f32>, String> {
    let (pairs, fours) = (tensor.data().as_chunks().0.iter(), tensor.data().as_chunks().0.iter());
    Ok(match tensor.dtype() {
        Dtype::F32 => fours.map(|bytes| f32::from_le_bytes(*bytes)).collect(),
        Dtype::F16 => pairs.map(|bytes| f16::from_le_bytes(*bytes).to_f32()).collect(),
        Dtype::BF16 => pairs.map(|bytes| bf16::from_le_bytes(*bytes).to_f32()).collect(),
        other => return Err(format!("it has weights of type {other}, not F32, F16 or BF16")),
    })
}
