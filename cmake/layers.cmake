# hicain_layer(NAME [USES layer...] [LIBRARIES target...]) builds the folder's sources as hicain_NAME.
#
# A layer's include path holds only its own folder and those of the layers that it uses, so an
# include that breaks the dependency order does not compile.
function(hicain_layer name)
  cmake_parse_arguments(ARG "" "" "USES;LIBRARIES" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_library(hicain_${name} STATIC ${sources})

  set(view ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${view}/${name} SYMBOLIC)
  target_include_directories(hicain_${name} PUBLIC ${view})

  foreach(used ${ARG_USES})
    if(NOT TARGET hicain_${used})
      message(FATAL_ERROR "${name} may not use ${used}, which comes after it")
    endif()
    target_link_libraries(hicain_${name} PUBLIC hicain_${used})
  endforeach()
  target_link_libraries(hicain_${name} PUBLIC ${ARG_LIBRARIES})
endfunction()
