/* Kubernetes label selectors, as kubectl takes them: "app=shop,tier!=cache,env in (a, b),!canary". */
#pragma once

#include "base/error.h"
#include "model/placement.h"

/* 1 if the labels meet every requirement, 0 if not, and -1 if the selector is malformed, whatever the labels. */
int label_selector_match(const char *selector, const label_list *labels, struct error *error);
