class Program_weight_tensor_meta_s77:
    name = "s77"
    shape = []
    dtype = "torch.int64"
    device = "cpu"
    mean = None
    std = None
    data = [2]


class Program_weight_tensor_meta_s27:
    name = "s27"
    shape = []
    dtype = "torch.int64"
    device = "cpu"
    mean = None
    std = None
    data = [3]


class Program_weight_tensor_meta_L_x_:
    name = "L_x_"
    shape = [2, 3, 4]
    dtype = "torch.float32"
    device = "cpu"
    mean = -0.05462
    std = 0.9826
    data = None


class Program_weight_tensor_meta_s85:
    name = "s85"
    shape = []
    dtype = "torch.int64"
    device = "cpu"
    mean = None
    std = None
    data = [4]


class Program_weight_tensor_meta_L_weight_:
    name = "L_weight_"
    shape = [4, 4]
    dtype = "torch.float32"
    device = "cpu"
    mean = -0.1193
    std = 0.907
    data = None
