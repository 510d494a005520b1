/* Whether a sample type's total is the whole truth, by the recording's gaps. Running out of memory marks the catalog.
 */
#pragma once

#include "report/recording/recording.h"

/* The page has the same numbers. */
enum completeness {
    MEASURED_FULLY,
    MEASURED_PARTLY,
    MEASURED_NOT_AT_ALL,
};

enum completeness completeness_of(const struct recording *recording, uint32_t type);

/* The PROFILE_BIT of the profile that has the type; all of them for NO_TYPE, and 0 for another writer's type. */
unsigned completeness_profiles_of(const struct catalog *catalog, uint32_t type);
