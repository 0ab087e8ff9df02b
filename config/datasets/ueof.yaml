description: >-
  In the manner of the UEOF benchmark: five shallow sequences with caustics, fish and snow, and
  five deep ones lit by lamps.

settings:
  duration_s: 20
  outputs: [colour]
  pixel: {threshold_on: 0.2, threshold_off: 0.2}

sequences:
  - name: shallow_1
    split: train
    settings: &shallow
      sensor_size: [960, 540]
      frame_hz: 30
      reef: {depth_m: 5}
      caustics: true
      fish: true
      snow: true
      scene: reef
      camera: front
      water: IB
      flight: {image_widths_per_s: 0.12}
  - name: shallow_2
    split: train
    settings:
      <<: *shallow
      scene: reef
      camera: down
      water: II
      flight: {image_widths_per_s: 0.1}
  - name: shallow_3
    split: train
    settings:
      <<: *shallow
      scene: rocky
      camera: front
      water: IA
      flight: {image_widths_per_s: 0.15}
  - name: shallow_4
    split: val
    settings:
      <<: *shallow
      scene: reef
      camera: front
      water: 1C
      flight: {image_widths_per_s: 0.08}
  - name: shallow_5
    split: test
    settings:
      <<: *shallow
      scene: reef
      camera: front
      water: IB
      flight: {image_widths_per_s: 0.18}
  - name: deep_1
    split: train
    settings: &deep
      sensor_size: [1280, 720]
      frame_hz: 10
      reef: {depth_m: 100}
      lamps: true
      outputs: [colour, depth]
      scene: rocky
      camera: down
      water: IB
      flight: {image_widths_per_s: 0.05}
  - name: deep_2
    split: train
    settings:
      <<: *deep
      scene: rocky
      camera: front
      water: II
      flight: {image_widths_per_s: 0.06}
  - name: deep_3
    split: train
    settings:
      <<: *deep
      scene: reef
      camera: front
      water: IB
      flight: {image_widths_per_s: 0.04}
  - name: deep_4
    split: val
    settings:
      <<: *deep
      scene: reef
      camera: down
      water: II
      flight: {image_widths_per_s: 0.08}
  - name: deep_5
    split: test
    settings:
      <<: *deep
      scene: rocky
      camera: front
      water: IA
      flight: {image_widths_per_s: 0.06}
