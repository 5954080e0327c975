/* The parameters of DCQCN, with the names and units that mlx5 gives them. */
#pragma once

/* clang-format off */

/* X(name, side, least, most). The side is rp for the sender of data, and np for its receiver. */
#define HICAIN_DCQCN_PARAMETERS(X) \
  X(min_time_between_cnps,         np, 0, 1000000)    /* us, for each queue pair */ \
  X(cnp_dscp,                      np, 0, 63) \
  X(cnp_802p_prio,                 np, 0, 7) \
  X(np_enable,                     np, 0, 255)        /* a bit for each priority */ \
  X(rp_enable,                     rp, 0, 255)        /* a bit for each priority */ \
  X(dce_tcp_g,                     rp, 0, 1023)       /* g is 1 - this / 1024 */ \
  X(dce_tcp_rtt,                   rp, 1, 1000000)    /* us between decays of alpha */ \
  X(initial_alpha_value,           rp, 1, 1024)       /* in 1024ths */ \
  X(rate_reduce_monitor_period,    rp, 0, 1000000)    /* least us between two cuts */ \
  X(rpg_min_dec_fac,               rp, 1, 100)        /* percent of the rate that a cut leaves, at least */ \
  X(rpg_min_rate,                  rp, 1, 1000000)    /* Mb/s */ \
  X(rpg_time_reset,                rp, 1, 1000000)    /* us between increases */ \
  X(rpg_byte_reset,                rp, 1, 0x7fffffff) /* 64-byte units between increases */ \
  X(rpg_threshold,                 rp, 1, 31)         /* steps of fast recovery */ \
  X(rpg_ai_rate,                   rp, 1, 1000000)    /* Mb/s of an additive increase */ \
  X(rpg_hai_rate,                  rp, 1, 1000000)    /* Mb/s of a hyper increase */ \
  X(clamp_tgt_rate,                rp, 0, 1)          /* every cut lowers the target rate */ \
  X(clamp_tgt_rate_after_time_inc, rp, 0, 1)          /* so does the first cut after a timed increase */

#define HICAIN_DCQCN_INDEX(name, side, least, most) HICAIN_DCQCN_##name,
enum hicain_dcqcn_parameter { HICAIN_DCQCN_PARAMETERS(HICAIN_DCQCN_INDEX) HICAIN_DCQCN_COUNT };

/* clang-format on */
