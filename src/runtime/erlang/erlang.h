#pragma once

#include "process/program.h"

bool erlang_is_run_by(struct program *program);
