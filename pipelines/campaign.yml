# Every preset survey, reconstructed and fitted directly:
#     cosmosis-campaign pipelines/campaign.yml --list
#     cosmosis-campaign pipelines/campaign.yml --run reconstruct_kids1000
output_dir: output/campaign

runs:
  - name: reconstruct_simulated
    base: pipelines/reconstruct.ini
    params: [survey.name = simulated]
  - name: direct_simulated
    base: pipelines/direct.ini
    params: [survey.name = simulated]
  - name: reconstruct_cfhtlens
    base: pipelines/reconstruct.ini
    params: [survey.name = cfhtlens]
  - name: direct_cfhtlens
    base: pipelines/direct.ini
    params: [survey.name = cfhtlens]
  - name: reconstruct_kids1000
    base: pipelines/reconstruct.ini
    params: [survey.name = kids1000]
  - name: direct_kids1000
    base: pipelines/direct.ini
    params: [survey.name = kids1000]
  - name: reconstruct_des_y1
    base: pipelines/reconstruct.ini
    params: [survey.name = des_y1]
  - name: direct_des_y1
    base: pipelines/direct.ini
    params: [survey.name = des_y1]
  - name: reconstruct_decade_ngc
    base: pipelines/reconstruct.ini
    params: [survey.name = decade_ngc]
  - name: direct_decade_ngc
    base: pipelines/direct.ini
    params: [survey.name = decade_ngc]
  - name: reconstruct_stage4
    base: pipelines/reconstruct.ini
    params: [survey.name = stage4]
  - name: direct_stage4
    base: pipelines/direct.ini
    params: [survey.name = stage4, pipeline.values = values/surveys/stage4.ini]
  - name: reconstruct_kids1000_cosebis
    base: pipelines/reconstruct.ini
    params: [survey.name = kids1000_cosebis]
  - name: direct_kids1000_cosebis
    base: pipelines/direct.ini
    params: [survey.name = kids1000_cosebis]
  - name: reconstruct_kids1000_bandpowers
    base: pipelines/reconstruct.ini
    params: [survey.name = kids1000_bandpowers]
  - name: direct_kids1000_bandpowers
    base: pipelines/direct.ini
    params: [survey.name = kids1000_bandpowers]
  - name: reconstruct_kids_legacy
    base: pipelines/reconstruct.ini
    params: [survey.name = kids_legacy]
  - name: direct_kids_legacy
    base: pipelines/direct.ini
    params: [survey.name = kids_legacy]
  - name: reconstruct_des_y3
    base: pipelines/reconstruct.ini
    params: [survey.name = des_y3]
  - name: direct_des_y3
    base: pipelines/direct.ini
    params: [survey.name = des_y3]
  - name: reconstruct_hsc_y3
    base: pipelines/reconstruct.ini
    params: [survey.name = hsc_y3]
  - name: direct_hsc_y3
    base: pipelines/direct.ini
    params: [survey.name = hsc_y3]
  - name: reconstruct_des_y1_3x2pt
    base: pipelines/reconstruct.ini
    params: [survey.name = des_y1_3x2pt]
  - name: direct_des_y1_3x2pt
    base: pipelines/direct.ini
    params: [survey.name = des_y1_3x2pt]
  - name: reconstruct_cmb_lensing
    base: pipelines/reconstruct.ini
    params: [survey.name = cmb_lensing]
  - name: direct_cmb_lensing
    base: pipelines/direct.ini
    params: [survey.name = cmb_lensing]
  - name: reconstruct_act_des_y3
    base: pipelines/reconstruct.ini
    params: [survey.name = act_des_y3]
  - name: direct_act_des_y3
    base: pipelines/direct.ini
    params: [survey.name = act_des_y3]
  - name: reconstruct_stage4_3x2pt
    base: pipelines/reconstruct.ini
    params: [survey.name = stage4_3x2pt]
  - name: direct_stage4_3x2pt
    base: pipelines/direct.ini
    params: [survey.name = stage4_3x2pt, pipeline.values = values/surveys/stage4.ini]
  - name: joint
    base: pipelines/joint.ini
