# Joins the viewer into one page, so that the build needs no Node.js. Run as: cmake -DVIEWER=DIR -DPAGE=FILE -P THIS
# The modules share one scope afterwards, so their top-level names must differ.

cmake_minimum_required(VERSION 3.22)

function(add_module name)
  get_property(added GLOBAL PROPERTY added_modules)
  if(name IN_LIST added)
    return()
  endif()
  set_property(GLOBAL APPEND PROPERTY added_modules ${name})
  file(READ ${VIEWER}/${name} source)
  string(REGEX MATCHALL "from \"\\./[a-z_]+\\.js\"" imports "${source}")
  foreach(import IN LISTS imports)
    string(REGEX MATCH "[a-z_]+\\.js" imported "${import}")
    add_module(${imported})
  endforeach()
  string(REGEX REPLACE "\nimport {[^}]*} from [^\n]*" "" source "${source}")
  string(REPLACE "\nexport " "\n" source "${source}")
  set_property(GLOBAL APPEND_STRING PROPERTY script "${source}")
endfunction()

add_module(main.js)
get_property(script GLOBAL PROPERTY script)
file(READ ${VIEWER}/style.css style)
file(READ ${VIEWER}/page.html page)
string(REPLACE "/* STYLE */" "${style}" page "${page}")
string(REPLACE "/* SCRIPT */" "${script}" page "${page}")
file(WRITE ${PAGE} "${page}")
