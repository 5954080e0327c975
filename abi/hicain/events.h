/* What an event is about, and so what its `object` numbers. */
#pragma once

#include "verbs.h"

enum hicain_event_subject {
  HICAIN_SUBJECT_CQ,
  HICAIN_SUBJECT_QP,
  HICAIN_SUBJECT_SRQ,
  HICAIN_SUBJECT_PORT,
};

static inline enum hicain_event_subject hicain_subject_of(__u32 event_type) {
  switch (event_type) {
    case HICAIN_EVENT_CQ_ERR:
    case HICAIN_EVENT_COMPLETION: return HICAIN_SUBJECT_CQ;
    case HICAIN_EVENT_SRQ_ERR:
    case HICAIN_EVENT_SRQ_LIMIT_REACHED: return HICAIN_SUBJECT_SRQ;
    case HICAIN_EVENT_PORT_ACTIVE:
    case HICAIN_EVENT_PORT_ERR:
    case HICAIN_EVENT_LID_CHANGE:
    case HICAIN_EVENT_PKEY_CHANGE:
    case HICAIN_EVENT_SM_CHANGE:
    case HICAIN_EVENT_CLIENT_REREGISTER:
    case HICAIN_EVENT_GID_CHANGE: return HICAIN_SUBJECT_PORT;
    default: return HICAIN_SUBJECT_QP;
  }
}
