"""PyTorch network definitions, imported only by training and the PyTorch backend.

The attribute names of submodules, parameters and buffers are the tensor names in
`weights.safetensors` and `model.onnx`. Renaming one breaks every stored model.
"""
