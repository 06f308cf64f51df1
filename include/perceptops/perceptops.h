#pragma once

#include "perceptops/decode_boxes_3d.h"
#include "perceptops/deformable_attention.h"
#include "perceptops/flatten_concat.h"
#include "perceptops/fused_deformable_attention.h"
#include "perceptops/nms.h"
#include "perceptops/packed_voxels.h"
#include "perceptops/pillar_scatter.h"
#include "perceptops/rotated_iou.h"
#include "perceptops/rotated_nms.h"
#include "perceptops/topk.h"
#include "perceptops/voxelize.h"
