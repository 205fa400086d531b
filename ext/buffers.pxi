from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.string cimport memset

from common cimport Column, mark_padding


cdef class Scratch:
    """Zeroed memory that starts on a cache line."""

    cdef void* allocation
    cdef double* data

    def __cinit__(self, Py_ssize_t n_doubles):
        cdef size_t size = (n_doubles + 8) * sizeof(double)
        self.allocation = PyMem_Malloc(size)
        if self.allocation == NULL:
            raise MemoryError()
        memset(self.allocation, 0, size)
        self.data = <double*> ((<size_t> self.allocation + 63) & ~(<size_t> 63))
        mark_padding(self.data + n_doubles, 64 - (<size_t> self.data - <size_t> self.allocation))

    def __dealloc__(self):
        PyMem_Free(self.allocation)


cdef class Columns:
    """Pointers into float64 arrays of one length and any stride."""

    cdef tuple arrays
    cdef Column* at
    cdef Py_ssize_t count

    def __cinit__(self, arrays, Py_ssize_t n_rows):
        cdef const double[:] view
        cdef Py_ssize_t j
        self.arrays = tuple(arrays)
        self.count = len(self.arrays)
        self.at = <Column*> PyMem_Malloc((self.count + 1) * sizeof(Column))
        if self.at == NULL:
            raise MemoryError()
        for j in range(self.count):
            view = self.arrays[j]
            if view.shape[0] != n_rows:
                raise ValueError("columns differ in length")
            self.at[j].data = <const char*> &view[0]
            self.at[j].stride = view.strides[0]

    def __dealloc__(self):
        PyMem_Free(self.at)
