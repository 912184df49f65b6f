/* The kernels of launch.c, for the cuda and direct back ends:
 *
 *     nvcc -cubin -arch=native launch.cu
 *
 * extern "C" keeps their names as they are written. launch.cl has the same three for opencl. */

extern "C" __global__ void add(float a, float b, float *sum)
{
    *sum = a + b;
}

/* Each thread writes its x, y and z in the whole grid, ten bits each, at its own place in a volume. */
extern "C" __global__ void locate(unsigned *volume)
{
    const unsigned x = blockIdx.x * blockDim.x + threadIdx.x, width = gridDim.x * blockDim.x;
    const unsigned y = blockIdx.y * blockDim.y + threadIdx.y, height = gridDim.y * blockDim.y;
    const unsigned z = blockIdx.z * blockDim.z + threadIdx.z;
    volume[(z * height + y) * width + x] = z << 20 | y << 10 | x;
}

__constant__ int weights[4] = {2, 3, 5, 7};
__device__ int biases[2] = {1000, 2000};

/* Reverses each block's values, and weighs them. A block has at most 256 threads, and passes the values through
 * the last `int`s of the `words` that it has of dynamic shared memory. */
extern "C" __global__ void mirror(const int *in, int *out, int words)
{
    __shared__ int fixed[256];
    extern __shared__ int sized[];
    const int here = threadIdx.x, there = blockDim.x - 1 - here, i = blockIdx.x * blockDim.x + here;
    fixed[here] = in[i] * weights[here % 4];
    sized[words - 1 - here] = in[i];
    __syncthreads();
    out[i] = fixed[there] + sized[words - 1 - there] + biases[blockIdx.x % 2];
}
