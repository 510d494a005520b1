/* What can go wrong in a lookup without failing it, for the symbolizer to count and report. */
#pragma once

enum symbol_trouble {
    SYMBOL_TROUBLE_SHED = 1,       /* some detail did not fit */
    SYMBOL_TROUBLE_GO_VERSION = 2, /* Go's table is of an unknown one */
    SYMBOL_TROUBLE_ALL = 3,
};
