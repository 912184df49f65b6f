/* Its shared memory ends short of where dynamic shared memory may start. */
extern "C" __global__ void rotate(int *values)
{
    __shared__ int held[3];
    held[threadIdx.x] = values[threadIdx.x];
    __syncthreads();
    values[threadIdx.x] = held[(threadIdx.x + 1) % 3];
}
