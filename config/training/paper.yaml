# eStonefish-Scenes, sections 8.1 to 8.4: self-supervised, on static scenes.
# What the paper leaves open is ours: `network`, the smoothness weight and the decay power.
network:
  architecture: convgru
  width: 8
  bins: 8
  bins_per_step: 4
  outer_norms: false
  refines: true
data: {crop_px: 256, centre_crop: true, static_only: true, validation_windows: 40}
augment: {flips: true, noise_events: 200}
loss: {kind: photometric, smoothness: 4}
optimiser: {kind: adamw, learning_rate: 0.004, weight_decay: 0.01, warm_up: 0.015, decay_power: 1}
batch: 16
steps: 68000  # 200 epochs of the paper's 5,460 samples; the warm-up is 3 of them.
