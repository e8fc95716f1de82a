# ResNet-50 (He, Zhang, Ren and Sun, 2016). A stage downsamples in its first 1 x 1 convolution.
desim: 1
layers:
  - {name: conv1, input: 224x224x3, filters: 64, filter: 7, stride: 2, padding: 3}
  - {name: conv2 reduce, input: 56x56x64, filters: 64}
  - {name: conv2 3x3, input: 56x56x64, filters: 64, filter: 3, padding: 1}
  - {name: conv2 expand, input: 56x56x64, filters: 256}
  - {name: conv2 shortcut, input: 56x56x64, filters: 256}
  - repeat: 2
    layers:
      - {name: conv2 reduce, input: 56x56x256, filters: 64}
      - {name: conv2 3x3, input: 56x56x64, filters: 64, filter: 3, padding: 1}
      - {name: conv2 expand, input: 56x56x64, filters: 256}
  - {name: conv3 reduce, input: 56x56x256, filters: 128, stride: 2}
  - {name: conv3 3x3, input: 28x28x128, filters: 128, filter: 3, padding: 1}
  - {name: conv3 expand, input: 28x28x128, filters: 512}
  - {name: conv3 shortcut, input: 56x56x256, filters: 512, stride: 2}
  - repeat: 3
    layers:
      - {name: conv3 reduce, input: 28x28x512, filters: 128}
      - {name: conv3 3x3, input: 28x28x128, filters: 128, filter: 3, padding: 1}
      - {name: conv3 expand, input: 28x28x128, filters: 512}
  - {name: conv4 reduce, input: 28x28x512, filters: 256, stride: 2}
  - {name: conv4 3x3, input: 14x14x256, filters: 256, filter: 3, padding: 1}
  - {name: conv4 expand, input: 14x14x256, filters: 1024}
  - {name: conv4 shortcut, input: 28x28x512, filters: 1024, stride: 2}
  - repeat: 5
    layers:
      - {name: conv4 reduce, input: 14x14x1024, filters: 256}
      - {name: conv4 3x3, input: 14x14x256, filters: 256, filter: 3, padding: 1}
      - {name: conv4 expand, input: 14x14x256, filters: 1024}
  - {name: conv5 reduce, input: 14x14x1024, filters: 512, stride: 2}
  - {name: conv5 3x3, input: 7x7x512, filters: 512, filter: 3, padding: 1}
  - {name: conv5 expand, input: 7x7x512, filters: 2048}
  - {name: conv5 shortcut, input: 14x14x1024, filters: 2048, stride: 2}
  - repeat: 2
    layers:
      - {name: conv5 reduce, input: 7x7x2048, filters: 512}
      - {name: conv5 3x3, input: 7x7x512, filters: 512, filter: 3, padding: 1}
      - {name: conv5 expand, input: 7x7x512, filters: 2048}
  - {name: fc, gemm: [1, 1000, 2048]}
