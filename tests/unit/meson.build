cmocka = dependency('cmocka', required: false, disabler: true)

# Each row builds test_NAME.c with the sources it lists.
unit_tests = {
  'cpuset': [],
  'units': [],
}

unit_dependencies = [
  cmocka,
  plan_dependencies,
]

foreach name, sources : unit_tests
  test(name, executable('test_' + name, 'test_' + name + '.c', sources,
                        dependencies: unit_dependencies),
    suite: 'unit')
endforeach
