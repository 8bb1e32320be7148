! Counts the two phases of a program.
!   gfortran $(pkg-config --variable=includedir opscope)/opscope.f90 phases.f90 $(pkg-config --libs opscope)
program phases
  use, intrinsic :: iso_fortran_env, only: int64, real64
  use opscope
  implicit none
  type(opscope_set) :: set
  integer(int64) :: counts(2)
  real(real64), allocatable :: numbers(:)
  real(real64) :: total
  integer :: i

  call check(opscope_open('task-clock,page-faults', set))
  call check(opscope_start(set))
  call check(opscope_region_begin('fill'))
  allocate(numbers(1000000))
  do i = 1, size(numbers)
    numbers(i) = i
  end do
  call check(opscope_region_end('fill'))

  call check(opscope_mark('filled'))
  call check(opscope_region_begin('sum'))
  total = sum(numbers)
  call check(opscope_region_end('sum'))

  call check(opscope_stop(set, counts))
  print '(a, i0)', 'sum ', nint(total, int64)
  do i = 1, opscope_size(set)
    print '(a, 1x, i0)', opscope_name(set, i), counts(i)
  end do
  call opscope_close(set)

contains

  subroutine check(status)
    integer, intent(in) :: status
    if (status < 0) error stop opscope_error()
  end subroutine
end program
